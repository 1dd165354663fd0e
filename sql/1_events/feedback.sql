-- One row per user and item, from the current events, under the settings of the last build.
CREATE OR REPLACE VIEW feedback AS
WITH user_item_pairs AS (SELECT * FROM cf_model.live_pairs())

SELECT user_key AS user_id, item_key AS item_id, value, liked, rating, weight, events, last_at
FROM cf_model.with_interaction_values('user_item_pairs');

COMMENT ON VIEW feedback IS
'One row per user and item with an event: the interaction value, whether the interaction is positive (liked), the
latest rating, the total click weight, the event count and the time of the last event.';

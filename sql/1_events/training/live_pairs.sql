-- One row per user and item, read directly from the event tables, with the ids in place of keys.
CREATE OR REPLACE MACRO cf_model.live_pairs() AS TABLE
WITH live_events AS (
    SELECT user_id AS user_key, item_id AS item_key, rating, event, weight, happened_at, arrival
    FROM cf_work.events()
)

SELECT * FROM cf_model.merge_events('live_events');

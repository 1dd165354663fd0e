-- One row, with a user's predicted rating for an item.
CREATE OR REPLACE MACRO predict_rating(for_user, for_item) AS TABLE
WITH requested_user AS MATERIALIZED (SELECT * FROM cf_model.lookup_user(for_user)),

requested_history AS (
    SELECT * FROM cf_model.current_pairs(cf_model.require_capabilities('requested_user', [], for_user IS NULL))
),

requested_pair AS (SELECT cf_work.as_id(for_user) AS user_id, cf_work.as_id(for_item) AS item_id),

keyed_pair AS (SELECT * FROM cf_model.pairs_to_predict('requested_user', 'requested_pair')),

neighbor_ratings AS (SELECT * FROM cf_model.rating_contributions('keyed_pair', 'requested_history'))

SELECT * FROM cf_model.predictions('requested_user', 'requested_pair', 'neighbor_ratings');

COMMENT ON MACRO TABLE predict_rating IS
'A user''s predicted rating for an item: user_id, item_id, prediction.
Example: FROM predict_rating(42, 50)';

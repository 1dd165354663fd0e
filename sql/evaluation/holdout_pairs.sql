-- One row per held-out user-item pair.
--
-- A click is relevant unless negative feedback cancels it. A rating is relevant from `min_relevant_rating` up, or
-- always if that is NULL. With `may_repeat`, `is_new` is false for a pair that is also in the training events, with the
-- event `target` if that is not NULL.
--
-- This macro runs before any model option is set, so `positive_events` lists the event types that are positive
-- regardless of their default sign.
CREATE OR REPLACE MACRO cf_work.holdout_pairs(
    test_rows, min_relevant_rating, may_repeat, target, positive_events
) AS TABLE
WITH relabeled_holdout_events AS (
    SELECT
        user_id AS user_key, item_id AS item_key, rating, weight, happened_at, arrival,
        CASE WHEN list_contains(positive_events, event) THEN 'positive ' || event ELSE event END AS event
    FROM query_table(test_rows)
),

merged_holdout_pairs AS (
    SELECT
        user_key AS user_id, item_key AS item_id, rating,
        coalesce(rating >= min_relevant_rating, TRUE) AND coalesce(weight > 1e-9, TRUE) AS is_relevant
    FROM cf_model.merge_events('relabeled_holdout_events')
),

pairs_in_training AS (
    SELECT DISTINCT user_id, item_id FROM cf_work.events()
    SEMI JOIN merged_holdout_pairs USING (user_id, item_id)
    WHERE may_repeat AND (target IS NULL OR event = target)
)

SELECT merged_holdout_pairs.*, user_id AS real_user_id, pairs_in_training.item_id IS NULL AS is_new
FROM merged_holdout_pairs
LEFT JOIN pairs_in_training USING (user_id, item_id);

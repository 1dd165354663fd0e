-- One row per user and item with an event, with every column that scoring may read.
--
-- Under --target, `is_seen` is true only if the item had the target event or the interaction is not positive.
-- `steps_back` is 0 for the user's latest step, which has `step_items` items. `age` is in seconds before the end of the
-- data. `user_items`, `user_total`, `user_steps` and `session_items` summarize the user's positive interactions.
CREATE OR REPLACE MACRO cf_model.history(pair_rows) AS TABLE
WITH ordered_interactions AS NOT MATERIALIZED (
    SELECT
        user_key, item_key, liked, rating, value, weight, events, last_at, kinds,
        cf_model.target() IS NULL OR kinds & 1 = 1 OR NOT liked AS is_seen,
        dense_rank() OVER newest_first - 1 AS steps_back,
        row_number() OVER newest_first - 1 AS history_position,
        greatest(epoch(cf_model.now()) - epoch(cf_model.step_time(last_at, arrival)), 0) AS age,
        cf_model.time_bucket_index(last_at) AS time_bucket,
        cf_model.within_session(last_at, arrival)::INTEGER AS in_session
    FROM cf_model.with_interaction_values(pair_rows)
    WINDOW newest_first AS (
        PARTITION BY user_key, liked
        ORDER BY cf_model.step_time(last_at, arrival) DESC NULLS FIRST, cf_model.step_tie_breaker(last_at, arrival) DESC
    )
)

SELECT
    *,
    count(*) OVER by_user_and_liked AS user_items,
    sum(value) OVER by_user_and_liked AS user_total,
    max(steps_back) OVER by_user_and_liked + 1 AS user_steps,
    (sum(in_session) OVER by_user_and_liked)::BIGINT AS session_items,
    CASE WHEN cf_model.merges_ties() THEN count(*) OVER (PARTITION BY user_key, liked, steps_back) ELSE 1 END AS step_items
FROM ordered_interactions
WINDOW by_user_and_liked AS (PARTITION BY user_key, liked);

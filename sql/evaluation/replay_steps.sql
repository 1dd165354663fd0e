-- One row per relevant held-out pair, as a separate next-item prediction.
--
-- With `count_repeats`, each return to an item is also a prediction. Each prediction gets a synthetic `user_id`, whose
-- history is that of the real user (`real_user_id`) up to that event.
CREATE OR REPLACE MACRO cf_work.replay_steps(
    test_rows, ground_truth_rows, in_session_only, count_repeats, positive_events
) AS TABLE
WITH numbered_holdout_events AS (
    SELECT
        user_id, item_id, happened_at, arrival, weight,
        list_contains(positive_events, event) OR cf_work.default_event_sign(event) > 0 AS is_positive,
        row_number() OVER (PARTITION BY user_id ORDER BY happened_at, arrival) AS step,
        row_number() OVER (PARTITION BY user_id, item_id ORDER BY happened_at, arrival) = 1 AS is_first
    FROM cf_work.occasions(test_rows, count_repeats)
    QUALIFY row_number() OVER (PARTITION BY user_id, item_id, occasion ORDER BY happened_at, arrival) = 1
)

SELECT
    user_id || chr(31) || step AS user_id, item_id, rating, is_relevant, real_user_id,
    is_new AND is_first AS is_new, happened_at AS step_time, arrival AS step_arrival
FROM numbered_holdout_events
INNER JOIN query_table(ground_truth_rows) USING (user_id, item_id)
WHERE is_relevant
    AND (is_first OR (is_positive AND coalesce(weight > 0, TRUE)))
    AND (step > 1 OR NOT in_session_only);

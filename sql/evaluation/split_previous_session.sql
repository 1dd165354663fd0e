-- One row per event of the validation split that corresponds to split_last.
--
-- A user's last event always ends a session, but the second to last rarely does. This split therefore drops the user's
-- last session, and holds out the end of the previous one. A session ends at a gap of more than 30 minutes. Users with
-- a single session are used only for training.
CREATE OR REPLACE MACRO cf_work.split_previous_session(training_rows, count_repeats := FALSE) AS TABLE
WITH session_end_events AS (
    SELECT user_id, happened_at
    FROM query_table(training_rows)
    QUALIFY lead(happened_at) OVER (PARTITION BY user_id ORDER BY happened_at) > happened_at + INTERVAL 30 MINUTE
),

previous_session_ends AS (
    SELECT user_id, max(happened_at) AS session_end FROM session_end_events GROUP BY user_id
),

retained_session_events AS (
    SELECT training_event.* FROM query_table(training_rows) AS training_event
    INNER JOIN previous_session_ends USING (user_id)
    WHERE happened_at <= session_end
)

SELECT * FROM cf_work.split_last('retained_session_events', count_repeats)
UNION ALL BY NAME
SELECT *, FALSE AS is_test FROM query_table(training_rows) ANTI JOIN previous_session_ends USING (user_id);

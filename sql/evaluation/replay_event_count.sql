-- One row: an upper bound on the row count of replay_events. Each step can copy all the events of its user.
CREATE OR REPLACE MACRO cf_work.replay_event_count(step_rows, split_rows) AS TABLE
WITH user_event_counts AS (
    SELECT user_id AS real_user_id, count(*) AS user_event_count FROM query_table(split_rows) GROUP BY user_id
)

SELECT sum(user_event_count) AS event_count
FROM query_table(step_rows)
INNER JOIN user_event_counts USING (real_user_id);

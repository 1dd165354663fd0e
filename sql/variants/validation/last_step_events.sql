-- One row per event that --fit-for last holds out: the last step of up to `max_users` users who have an earlier step.
--
-- If at least a quarter of those steps continue a session, the log is one of sessions, and only such steps are held out.
CREATE OR REPLACE MACRO cf_model.last_step_events(event_rows, max_users) AS TABLE
WITH sampled_users AS (
    SELECT user_key FROM cf_model.user_keys
    SEMI JOIN query_table(event_rows) USING (user_key)
    WHERE events > 1
    ORDER BY cf_work.seeded_uniform(user_id, 'test', 0), user_key
    LIMIT max_users
),

events_by_step AS (
    SELECT
        *,
        dense_rank() OVER (
            PARTITION BY user_key
            ORDER BY
                cf_model.step_time(happened_at, arrival) DESC NULLS FIRST, cf_model.step_tie_breaker(happened_at, arrival) DESC
        ) - 1 AS steps_back
    FROM query_table(event_rows)
    SEMI JOIN sampled_users USING (user_key)
),

tested_users AS (
    SELECT
        user_key,
        coalesce(
            max(happened_at) - max(happened_at) FILTER (WHERE steps_back = 1) <= cf_model.session_timeout(), FALSE
        ) AS continues_session
    FROM events_by_step
    GROUP BY user_key
    HAVING max(steps_back) > 0
    QUALIFY continues_session OR avg(continues_session::INTEGER) OVER () < 0.25
)

SELECT * EXCLUDE (steps_back) FROM events_by_step
SEMI JOIN tested_users USING (user_key)
WHERE steps_back = 0;

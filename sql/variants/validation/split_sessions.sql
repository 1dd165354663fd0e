-- One row per event of up to `max_sessions` sessions of a holdout period: the earliest if `prefers_early`, and otherwise
-- random ones. Each is split into the events that a request would have (`is_known`) and those to predict.
--
-- The split is at a random event, more often an early one, and the lines of a basket are in random order. The events to
-- predict are the next step, which may be the rest of the basket, or under --target the rest of the session. The known
-- events get the time and the `arrival` of a request's visit. A quarter of the sessions are `is_anonymous`.
CREATE OR REPLACE MACRO cf_model.split_sessions(holdout_event_rows, max_sessions, prefers_early) AS TABLE
WITH user_starts AS (SELECT user_key, min(happened_at) AS started_at FROM query_table(holdout_event_rows) GROUP BY user_key),

first_session_events AS MATERIALIZED (
    SELECT * FROM query_table(holdout_event_rows)
    INNER JOIN user_starts USING (user_key)
    WHERE happened_at < started_at + cf_model.session_timeout()
),

sampled_sessions AS (
    SELECT user_key FROM first_session_events
    GROUP BY user_key, started_at
    HAVING count(*) > 1
    ORDER BY CASE WHEN prefers_early THEN started_at END, cf_work.seeded_uniform(user_key, 'session', 0)
    LIMIT max_sessions
),

numbered_events AS (
    SELECT
        *,
        row_number() OVER (
            PARTITION BY user_key ORDER BY happened_at, cf_work.seeded_uniform(user_id, item_id, 0), event, rating, weight
        ) AS event_number,
        count(*) OVER (PARTITION BY user_key) AS event_count,
        1 + floor(pow(cf_work.seeded_uniform(user_id, started_at, 0), 2) * (event_count - 1)) AS known_count,
        event_number <= known_count AS is_known
    FROM first_session_events
    SEMI JOIN sampled_sessions USING (user_key)
    INNER JOIN cf_model.user_keys USING (user_key)
    INNER JOIN cf_model.item_keys USING (item_key)
)

SELECT
    user_key, item_key, rating, event, weight,
    NULL::TIMESTAMP AS happened_at, event_number + (1::BIGINT << 42) AS arrival,
    is_known, cf_work.seeded_uniform(user_id, started_at, 1) < 0.25 AS is_anonymous
FROM numbered_events AS session_event
QUALIFY is_known OR cf_model.target() IS NOT NULL
    OR session_event.happened_at = min(session_event.happened_at) FILTER (WHERE NOT is_known) OVER (PARTITION BY user_key);

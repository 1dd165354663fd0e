-- One row per day of the new events, and per day of the last 28 days in the build, except the first day of the log.
--
-- A user or item is known if it had an event on an earlier day. Without timestamps, the new events form one period, and
-- the old events are divided into periods of that size. All columns except `events` are computed on a sample that has
-- about 2,000 of the users with new events.
CREATE OR REPLACE MACRO cf_model.daily_traffic(new_rows) AS TABLE
WITH new_event_summary AS (
    SELECT
        count(*) AS new_event_count, 2 * count(happened_at) >= count(*) AS is_timed,
        (1 + count(DISTINCT user_key) // 2000)::UBIGINT AS sampling_interval
    FROM query_table(new_rows)
),

old_and_new_events AS NOT MATERIALIZED (
    SELECT user_key, item_key, event, happened_at, arrival, 0::BIGINT AS period_offset
    FROM cf_model.built_events
    UNION ALL
    SELECT user_key, item_key, event, happened_at, 0, 1::BIGINT << 50 FROM query_table(new_rows)
),

-- `period_offset` sorts every new period after every old one. In a log with timestamps, events without one come first.
events_with_period AS NOT MATERIALIZED (
    SELECT
        user_key, item_key, event, happened_at, period_offset > 0 AS is_new,
        hash(user_key::BIGINT) % sampling_interval = 0 AS is_sampled,
        period_offset + CASE
            WHEN is_timed THEN coalesce(epoch_us(happened_at) // 86400000000, -1000000)
            ELSE arrival // new_event_count
        END AS period
    FROM old_and_new_events, new_event_summary
),

reported_periods AS (
    SELECT period, is_new, count(*) AS events, min(happened_at)::DATE AS day
    FROM events_with_period
    GROUP BY period, is_new
    QUALIFY
        is_new
        OR (row_number() OVER (PARTITION BY is_new ORDER BY period DESC) <= 28 AND period > min(period) OVER ())
),

user_first_periods AS (
    SELECT user_key, min(period) AS user_first_period FROM events_with_period WHERE is_sampled GROUP BY user_key
),

item_first_periods AS (SELECT item_key, min(period) AS item_first_period FROM events_with_period GROUP BY item_key),

distinct_sampled_events AS (
    SELECT period, user_key, item_key, count(*) AS copy_count
    FROM events_with_period
    WHERE is_sampled AND period >= (SELECT min(period) FROM reported_periods)
    GROUP BY period, user_key, item_key, event
),

period_counts AS (
    SELECT
        period, sum(copy_count) AS sampled, count(*) AS distinct_events,
        count(DISTINCT user_key) AS users,
        count(DISTINCT user_key) FILTER (WHERE user_first_period < period) AS known_users,
        count(DISTINCT item_key) AS items,
        count(DISTINCT item_key) FILTER (WHERE item_first_period < period) AS known_items
    FROM distinct_sampled_events
    INNER JOIN user_first_periods USING (user_key)
    INNER JOIN item_first_periods USING (item_key)
    GROUP BY period
)

SELECT is_new, CASE WHEN is_timed THEN day END AS day, events, period_counts.* EXCLUDE (period)
FROM reported_periods
LEFT JOIN period_counts USING (period)
CROSS JOIN new_event_summary;

-- One row, with what the events say about their order. `single_step_share` is the share of the users with several dated
-- events who have them all at one timestamp.
CREATE OR REPLACE MACRO cf_model.order_statistics(event_rows) AS TABLE
WITH user_spans AS (
    SELECT
        count(*) AS events, count(happened_at) AS dated_events, min(happened_at) = max(happened_at) AS is_single_step,
        max(arrival) FILTER (WHERE happened_at IS NOT NULL) AS last_dated_arrival
    FROM query_table(event_rows)
    GROUP BY user_key
)

SELECT
    coalesce(sum(events), 0)::BIGINT AS event_count,
    coalesce(sum(dated_events), 0)::BIGINT AS dated_count,
    coalesce(max(last_dated_arrival), 0) AS last_dated_arrival,
    coalesce(avg(is_single_step::INTEGER) FILTER (WHERE dated_events > 1), 0) AS single_step_share
FROM user_spans;

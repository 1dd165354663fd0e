-- One row per period of a histogram of event times, which has 60 equal periods. The first and the last 0.1% of the
-- events are excluded as outliers.
CREATE OR REPLACE MACRO cf_model.timeline() AS TABLE
WITH histogram_range AS (
    SELECT
        epoch(quantile_disc(happened_at, 0.001)) AS start_epoch,
        (epoch(quantile_disc(happened_at, 0.999)) - start_epoch + 1) / 60 AS period_seconds
    FROM cf_model.built_events
),

period_counts AS (
    SELECT floor((epoch(happened_at) - start_epoch) / period_seconds) AS period, count(*) AS events
    FROM cf_model.built_events, histogram_range
    GROUP BY period
)

SELECT
    make_timestamp(((start_epoch + (period + 0.5) * period_seconds) * 1e6)::BIGINT) AS middle,
    coalesce(events, 0) AS events
FROM range(60) AS periods (period)
LEFT JOIN period_counts USING (period)
CROSS JOIN histogram_range
WHERE period_seconds > 1
ORDER BY period;

-- One row per health metric of the new events, with its value on the worst day (`observed`), its `typical` value,
-- and whether the value is anomalous (`is_anomalous`).
--
-- Typical values come from the log's own history, so daily new items are normal for a news site and anomalous for a
-- shop. They require three earlier days or three earlier builds.
CREATE OR REPLACE MACRO cf_work.health_metrics(traffic_rows, previous_hit_rate_rows, model_name) AS TABLE
WITH traffic_days AS NOT MATERIALIZED (SELECT * FROM query_table(traffic_rows)),

-- A build's hit rate measures the previous model, so it is comparable only if that model had the current settings.
accepted_builds AS (
    SELECT
        *,
        lag(settings) OVER (ORDER BY build) AS previous_settings,
        last(settings ORDER BY build) OVER () AS current_settings
    FROM cf_work.build_log
    WHERE model = model_name AND status IN ('ok', 'warned')
),

recent_builds AS (SELECT * FROM accepted_builds WHERE day_events IS NOT NULL ORDER BY build DESC LIMIT 28),

observed_shares AS (
    SELECT 'known_users' AS measure, is_new, day, known_users AS numerator, users AS denominator
    FROM traffic_days
    UNION ALL
    SELECT 'known_items', is_new, day, known_items, items FROM traffic_days
    UNION ALL
    SELECT 'distinct_events', is_new, day, distinct_events, sampled FROM traffic_days
    UNION ALL
    SELECT 'hit_rate', TRUE, NULL, hits, users FROM query_table(previous_hit_rate_rows)
    UNION ALL
    SELECT 'hit_rate', FALSE, NULL, hit_rate, 1 FROM recent_builds WHERE previous_settings = current_settings
),

median_shares AS (
    SELECT measure, median(numerator / denominator) AS median_share
    FROM observed_shares
    WHERE NOT is_new
    GROUP BY measure
    HAVING count(numerator) >= 3
),

-- A share is anomalous if it is far below its expected value, and the difference is statistically significant.
tested_shares AS (
    SELECT
        measure, day, numerator / denominator AS observed, median_share AS typical,
        -- The default of 0.25 detects nearly all items being unknown, even without a history.
        coalesce(typical, CASE WHEN measure = 'known_items' THEN 0.25 END) AS expected,
        (expected - observed) * denominator > 2 + 3 * sqrt(denominator * expected * (1 - expected))
        OR (numerator = 0 AND denominator >= 10 AND pow(1 - expected, denominator) < 0.001) AS is_significant,
        is_significant AND observed < expected * CASE WHEN measure = 'hit_rate' THEN 0.4 ELSE 0.6 END AS is_anomalous
    FROM observed_shares
    LEFT JOIN median_shares USING (measure)
    WHERE is_new AND denominator > 0
),

-- An hourly job loads only part of a day, so in that case only the earlier builds can define a low volume.
past_event_counts AS (
    SELECT 'days' AS source, events FROM traffic_days WHERE NOT is_new AND day IS NOT NULL
    UNION ALL
    SELECT 'builds', day_events FROM recent_builds
),

volume_ranges AS (
    SELECT
        source,
        quantile_disc(events, 0.2) AS low_volume,
        quantile_disc(events, 0.9) AS high_volume
    FROM past_event_counts
    GROUP BY source
    HAVING count(*) >= 3
),

new_event_volume AS (
    SELECT
        arg_max(day, events) AS day, coalesce(max(events), 0) AS observed,
        (SELECT max(high_volume) FROM volume_ranges) AS high_volume,
        CASE
            WHEN 'builds' IN (SELECT source FROM volume_ranges)
                OR NOT EXISTS (SELECT 1 FROM traffic_days GROUP BY day HAVING count(*) > 1 AND bool_or(is_new))
                THEN (SELECT min(low_volume) FROM volume_ranges)
        END AS low_volume
    FROM traffic_days
    WHERE is_new
)

SELECT measure, day, observed, typical, coalesce(is_anomalous, FALSE) AS is_anomalous
FROM tested_shares
QUALIFY row_number() OVER (PARTITION BY measure ORDER BY is_anomalous DESC NULLS LAST, observed, day) = 1
UNION ALL
SELECT
    'day_events', day, observed, CASE WHEN observed > high_volume THEN high_volume ELSE low_volume END,
    coalesce(observed > 1.7 * high_volume + 20 OR (observed < low_volume / 5 AND low_volume >= 20), FALSE)
FROM new_event_volume;

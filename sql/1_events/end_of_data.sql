-- One row: the time of the last event that is not a timestamp outlier. `timed_rows` has the column `happened_at`.
--
-- Outliers come in two forms: a batch of events after a long gap, and a few isolated events at the end of the log.
CREATE OR REPLACE MACRO cf_work.end_of_data(timed_rows) AS TABLE
WITH daily_counts AS (
    SELECT count(*) AS event_count, min(happened_at) AS first_at, max(happened_at) AS last_at
    FROM query_table(timed_rows)
    WHERE happened_at IS NOT NULL
    GROUP BY happened_at::DATE
),

daily_gaps AS (
    SELECT
        last_at,
        (epoch(lead(first_at) OVER (ORDER BY last_at)) - epoch(last_at)) / 86400 AS gap_days,
        sum(event_count) OVER (ORDER BY last_at) AS cumulative_count,
        1 - cumulative_count / sum(event_count) OVER () AS later_share
    FROM daily_counts
    -- A gap in the first quarter of the events is ignored, because it follows events that are dated too early.
    QUALIFY later_share <= 0.75
),

-- The first gap that separates a batch of outliers. The more events follow a gap, the longer it must be. It must also
-- be over twice as long as every earlier gap, because a log may be sparse or seasonal. The last day's gap is NULL.
batch_cutoff AS (
    SELECT last_at AS batch_cutoff_at, cumulative_count::BIGINT AS retained_count
    FROM daily_gaps
    QUALIFY gap_days IS NULL OR (
        cumulative_count >= 20
        AND gap_days
        > CASE WHEN later_share <= 0.02 THEN 90 WHEN later_share <= 0.1 THEN 300 WHEN later_share <= 0.34 THEN 1000 END
        AND gap_days
        > 2 * coalesce(max(gap_days) OVER (ORDER BY last_at ROWS UNBOUNDED PRECEDING EXCLUDE CURRENT ROW), 0)
    )
    ORDER BY last_at
    LIMIT 1
),

-- The latest 0.1% of the retained events are possible outliers. The preceding `tail_count` events, and at least 30,
-- form the reference window.
tail_sizes AS (
    SELECT
        greatest(retained_count // 1000, least(3, retained_count // 20)) AS tail_count,
        tail_count + greatest(tail_count, 30) AS compared_count
    FROM batch_cutoff
),

-- Only the events of these days need to be sorted.
tail_days AS (
    SELECT first_at FROM daily_counts, batch_cutoff, tail_sizes
    WHERE last_at <= batch_cutoff_at
    QUALIFY sum(event_count) OVER (ORDER BY last_at DESC) - event_count < compared_count
),

tail_events AS (
    SELECT happened_at
    FROM query_table(timed_rows)
    WHERE happened_at BETWEEN (SELECT min(first_at) FROM tail_days) AND (SELECT batch_cutoff_at FROM batch_cutoff)
    ORDER BY happened_at DESC
    LIMIT coalesce((SELECT compared_count FROM tail_sizes), 0)
),

reference_window AS (
    SELECT max(happened_at) AS reference_end, max(happened_at) - min(happened_at) AS reference_span
    FROM (
        SELECT happened_at FROM tail_events, tail_sizes
        QUALIFY row_number() OVER (ORDER BY happened_at DESC) > tail_count
    )
),

-- An event is an outlier if it is more than `reference_span` after the reference window. If no event is more than twice
-- that span after it, the spread is attributed to chance and all events are retained.
tail_cutoff AS (
    SELECT max(happened_at) AS tail_cutoff_at
    FROM tail_events, reference_window, batch_cutoff
    WHERE happened_at <= reference_end + reference_span OR batch_cutoff_at <= reference_end + 2 * reference_span
),

-- A later day with more than 5% of the mean daily event count is resumed traffic, so its events are not outliers.
resumed_traffic AS (
    SELECT max(last_at) AS resumed_until
    FROM daily_counts, batch_cutoff, tail_cutoff
    WHERE first_at > tail_cutoff_at AND last_at <= batch_cutoff_at
        AND event_count > greatest(3, (SELECT avg(event_count) / 20 FROM daily_counts))
)

SELECT coalesce(resumed_until, tail_cutoff_at) AS ends_at FROM tail_cutoff, resumed_traffic;

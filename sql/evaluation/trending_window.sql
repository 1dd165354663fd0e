-- One row, with the length of the popularity window that best predicts the training events after `validation_start`.
--
-- Each window's top items are scored by their positive interactions after that time, discounted by rank.
CREATE OR REPLACE MACRO cf_work.trending_window(validation_start, list_length) AS TABLE
WITH window_lengths AS (
    SELECT unnest([0.25, 0.5, 1, 2, 3, 6, 12, 24, 48, 72, 168, 336, 672, 1344, 2160, 4320, 8760]) * 3600 AS seconds
),

timed_events AS (SELECT * FROM cf_model.event_pairs('cf_model.built_events') WHERE last_at IS NOT NULL),

interaction_ages AS (
    SELECT item_key, epoch(validation_start) - epoch(last_at) AS age
    FROM cf_model.with_interaction_values('timed_events')
    WHERE liked
),

-- Ages are rounded up to 15 minutes, and beyond two days to whole days, so every window ends at a bucket boundary.
-- Bucket 0 holds the validation events.
counts_by_age AS (
    SELECT
        item_key,
        CASE
            WHEN age <= 0 THEN 0
            WHEN age <= 172800 THEN ceil(age / 900) * 900
            ELSE ceil(age / 86400) * 86400
        END AS age_bucket,
        count(*) AS interaction_count
    FROM interaction_ages
    WHERE age <= 8760 * 3600
    GROUP BY ALL
),

window_top_items AS (
    SELECT
        seconds, item_key,
        row_number() OVER (PARTITION BY seconds ORDER BY sum(interaction_count) DESC, item_key) AS item_rank
    FROM counts_by_age
    INNER JOIN window_lengths ON age_bucket > 0 AND age_bucket <= seconds
    GROUP BY seconds, item_key
    QUALIFY item_rank <= list_length
)

SELECT seconds::BIGINT AS seconds
FROM window_lengths
LEFT JOIN window_top_items USING (seconds)
LEFT JOIN (SELECT item_key, interaction_count FROM counts_by_age WHERE age_bucket = 0) USING (item_key)
GROUP BY seconds
ORDER BY round(sum(interaction_count * cf_work.dcg_discount(item_rank)), 6) DESC NULLS LAST, seconds DESC
LIMIT 1;

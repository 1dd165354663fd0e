-- One row: the properties of a backtest's training set that determine which settings `tune` tries.
-- The time span ignores the earliest 0.1% of the events, which may be timestamp outliers.
CREATE OR REPLACE MACRO cf_work.search_space_stats() AS TABLE
SELECT
    (SELECT count(*) FROM cf_work.trained_items()) AS item_count,
    coalesce(epoch(max(happened_at)) - epoch(quantile_disc(happened_at, 0.001)), 0) AS span_seconds,
    coalesce(min(rating) < cf_model.like_threshold(), FALSE) AS has_dislikes,
    coalesce(min(weight) < max(weight), FALSE) AS has_weights
FROM cf_model.built_events;

-- One row per positive interaction: the input of the similarity measures.
--
-- Under --by user, `item_key` and `user_key` are swapped, so the same measures compare users by their shared items.
-- `step` is the interaction's position in the user's history, and `freshness` is its time decay.
CREATE OR REPLACE MACRO cf_model.similarity_input() AS TABLE
SELECT
    CASE cf_model.by() WHEN 'item' THEN pair.item_key ELSE pair.user_key END AS item_key,
    CASE cf_model.by() WHEN 'item' THEN pair.user_key ELSE pair.item_key END AS user_key,
    pair.value::DOUBLE AS value,
    -- `freshness` has 8 times the trend's half-life, and is 0 past `fresh_seconds`. In a plain model it is 1.
    CASE
        WHEN cf_model.fresh_seconds() = 0 THEN 1
        WHEN epoch(cf_model.now()) - epoch(pair.last_at) BETWEEN 0 AND cf_model.fresh_seconds()
            THEN pow(0.5, (epoch(cf_model.now()) - epoch(pair.last_at)) / (8 * cf_model.trend_half_life()))
        ELSE 0
    END::DOUBLE AS freshness,
    dense_rank() OVER (
        PARTITION BY pair.user_key
        ORDER BY cf_model.step_time(pair.last_at, pair.arrival) NULLS LAST, cf_model.step_tie_breaker(pair.last_at, pair.arrival)
    )::DOUBLE AS step
FROM cf_model.training_interactions() AS pair;

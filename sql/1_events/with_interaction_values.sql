-- One row per user and item, with the interaction's `value` and whether the interaction is positive (`liked`).
--
-- A low rating or a returned purchase marks an item as seen, but must not contribute to the scores of its neighbors.
CREATE OR REPLACE MACRO cf_model.with_interaction_values(pair_rows) AS TABLE
SELECT
    *,
    CASE cf_model.value()
        WHEN 'binary' THEN 1
        WHEN 'rating' THEN rating
        WHEN 'weight' THEN coalesce(weight, 1)
        WHEN 'log_weight' THEN ln(1 + greatest(coalesce(weight, 1), 0))
    END AS value,
    (cf_model.like_threshold() IS NULL OR rating IS NULL OR rating >= cf_model.like_threshold())
    AND CASE
        WHEN cf_model.value() = 'rating' THEN rating IS NOT NULL
        ELSE coalesce(weight > 1e-9, rating IS NOT NULL)
    END AS liked
FROM query_table(pair_rows);

-- One row per top-K neighbor, with its similarity raised to --similarity-power and scaled by --normalize.
--
-- `smoothing` is a smoothing constant. Under --normalize sum, each item's similarities are divided by their sum + `smoothing`,
-- which down-weights items with little evidence.
CREATE OR REPLACE MACRO cf_model.normalize_similarities(top_k_rows, smoothing := 0) AS TABLE
WITH powered_similarities AS NOT MATERIALIZED (
    SELECT
        query_key, neighbor_key, support,
        CASE cf_model.similarity_power()
            WHEN 1 THEN similarity
            ELSE sign(similarity) * pow(abs(similarity), cf_model.similarity_power())
        END AS powered
    FROM query_table(top_k_rows)
),

similarity_divisors AS (
    SELECT
        query_key,
        CASE cf_model.normalize() WHEN 'sum' THEN sum(abs(powered)) + smoothing ELSE max(abs(powered)) END AS divisor
    FROM powered_similarities
    WHERE cf_model.normalize() <> 'none'
    GROUP BY query_key
)

SELECT
    query_key,
    neighbor_key,
    coalesce(
        try_cast(powered / coalesce(nullif(divisor, 0), 1) AS FLOAT),
        error('A similarity is too large for FLOAT at this similarity_power. Lower it, or set normalize to max.')
    ) AS similarity,
    support
FROM powered_similarities
LEFT JOIN similarity_divisors USING (query_key);

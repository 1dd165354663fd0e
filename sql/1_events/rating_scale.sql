-- One row: the first standard rating scale that contains all ratings, or else their observed range.
--
-- For example, ratings of only 4 and 5 have the scale 1 to 5. `rating_rows` has the column `rating`. `explicit_low` and
-- `explicit_high` override the inferred scale.
CREATE OR REPLACE MACRO cf_work.rating_scale(rating_rows, explicit_low := NULL, explicit_high := NULL) AS TABLE
WITH observed_range AS (
    SELECT
        min(rating) AS lowest,
        max(rating) AS highest,
        CASE
            WHEN coalesce(bool_and(rating = floor(rating)), TRUE) THEN 1
            WHEN bool_and(rating * 2 = floor(rating * 2)) THEN 0.5
            ELSE 0.1
        END::DOUBLE AS step
    FROM query_table(rating_rows)
),

inferred_scale AS (
    SELECT
        *,
        CASE
            WHEN explicit_low IS NOT NULL THEN [explicit_low, explicit_high]
            WHEN lowest IS NULL THEN [1, 5]
            WHEN lowest >= 0 AND highest <= 1 THEN [0, 1]
            WHEN lowest >= 0.5 AND highest <= 5 AND step = 0.5 THEN [0.5, 5]
            WHEN lowest >= 1 AND highest <= 5 THEN [1, 5]
            WHEN lowest >= 0 AND highest <= 5 THEN [0, 5]
            WHEN lowest >= 0 AND highest <= 10 THEN [0, 10]
            WHEN lowest >= 0 AND highest <= 100 THEN [0, 100]
            WHEN lowest >= -1 AND highest <= 1 THEN [-1, 1]
            WHEN lowest >= -10 AND highest <= 10 THEN [-10, 10]
            ELSE [lowest, highest]
        END::DOUBLE[] AS bounds
    FROM observed_range
)

SELECT
    bounds[1] AS rating_low, bounds[2] AS rating_high, step AS rating_step,
    (bounds[1] + bounds[2]) / 2 AS midpoint, lowest, highest
FROM inferred_scale;

-- One row if the lowest or the highest rating is probably a sentinel value for "not rated", and otherwise no row.
--
-- `sentinel_count` is the row count of `sentinel_value`. `lowest` and `highest` are the range of the other ratings.
-- `rating_rows` has the column `rating`.
CREATE OR REPLACE MACRO cf_work.unrated_sentinel(rating_rows) AS TABLE
WITH rating_histogram AS (
    SELECT rating, count(*) AS rating_count FROM query_table(rating_rows) WHERE rating IS NOT NULL GROUP BY rating
),

sentinel_candidates AS (
    SELECT
        sentinel.rating AS sentinel_value, sentinel.rating_count AS sentinel_count,
        sum(other_level.rating_count) AS other_count, count(*) AS other_level_count,
        min(other_level.rating) AS lowest, max(other_level.rating) AS highest,
        max(abs(other_level.rating)) AS max_magnitude
    FROM rating_histogram AS sentinel
    INNER JOIN rating_histogram AS other_level ON sentinel.rating <> other_level.rating
    WHERE sentinel.rating IN (-9999, -999, -99, -9, -1, 0, 9, 99, 255, 999, 9999)
    GROUP BY sentinel.rating, sentinel.rating_count
)

SELECT sentinel_value, sentinel_count, lowest, highest
FROM sentinel_candidates
WHERE other_level_count > 1 AND CASE
    -- Some scales start at 0, so 0 is a sentinel only if it is common and far more frequent than the adjacent ratings.
    WHEN sentinel_value = 0
        THEN
            lowest > 0 AND highest BETWEEN 3 AND 100 AND other_level_count > 2
            AND sentinel_count > other_count / 20
            AND sentinel_count - 2 * sqrt(sentinel_count)
            > 2 * (
                SELECT sum(rating_count) FROM rating_histogram
                WHERE rating > 0 AND rating <= greatest(lowest, highest / 10)
            )
    WHEN sentinel_value IN (-1, -9) THEN lowest >= 0 AND highest >= 3
    WHEN sentinel_value = 9 THEN max_magnitude <= 5 AND sentinel_count >= 5
    ELSE
        max_magnitude <= CASE WHEN sentinel_value = 99 THEN 20 ELSE least(abs(sentinel_value) / 2, 100) END
        OR (sentinel_value < 0 AND lowest >= 0)
END
ORDER BY abs(sentinel_value) DESC
LIMIT 1;

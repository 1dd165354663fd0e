-- One row per item pair, with the Pearson correlation of the ratings.
--
-- This measure subtracts each item's overall mean from its ratings, and takes the cosine of the deviations over the
-- users who rated both items. The factor `n / (n + shrink)`, for n shared users, shrinks a similarity with low support
-- toward 0. Without it, nearly every top similarity would be exactly 1, from a single shared user.
CREATE OR REPLACE MACRO pearson_similarity(shrink := 50) AS TABLE
SELECT
    item_id,
    neighbor_id,
    cf_work.correlation(
        cf_work.deviation(item_value, item_mean, max_abs_value),
        cf_work.deviation(neighbor_value, neighbor_mean, max_abs_value)
    ) * count(*) / (count(*) + shrink) AS similarity,
    count(*) AS support
FROM co_ratings
GROUP BY item_id, neighbor_id;

COMMENT ON MACRO TABLE pearson_similarity IS
'The cosine of the ratings after subtracting each item''s mean, shrunk toward 0 for pairs with few shared users.
Defaults: value=rating.';

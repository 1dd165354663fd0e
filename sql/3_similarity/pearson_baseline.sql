-- One row per item pair, with the correlation of the ratings' residuals from their baselines.
--
-- A rating's baseline is the global mean plus the user's bias plus the item's bias. This measure takes the cosine of
-- the residuals over the users who rated both items. The factor `(n - 1) / (n - 1 + shrink)`, for n shared users,
-- shrinks a similarity with low support toward 0.
--
-- For the baselines, see Koren, "Factor in the neighbors: scalable and accurate collaborative filtering", 2010.
CREATE OR REPLACE MACRO pearson_baseline_similarity(shrink := 100) AS TABLE
SELECT
    item_id,
    neighbor_id,
    cf_work.correlation(
        cf_work.deviation(item_value, global_mean + user_bias + item_bias, max_abs_value),
        cf_work.deviation(neighbor_value, global_mean + user_bias + neighbor_bias, max_abs_value)
    ) * (count(*) - 1) / (count(*) - 1 + shrink) AS similarity,
    count(*) AS support
FROM co_ratings
GROUP BY item_id, neighbor_id;

COMMENT ON MACRO TABLE pearson_baseline_similarity IS
'The cosine of the ratings after subtracting the global mean and the user and item biases, shrunk toward 0 for pairs
with few shared users.
Defaults: value=rating.';

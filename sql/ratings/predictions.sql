-- One row per row of `pair_rows`, with a `prediction` that is clamped to the rating scale.
--
-- A weighted sum is not on the rating scale, so --scoring sum predicts as --scoring mean does. A pair with too few
-- contributions gets the baseline: the global mean plus the known biases.
CREATE OR REPLACE MACRO cf_model.predictions(requested_rows, pair_rows, contribution_rows) AS TABLE
WITH offset_contributions AS (
    SELECT *, 'neighbors' AS signal, residual AS amount, 1 AS recency
    FROM cf_model.with_offsets(contribution_rows)
),

neighbor_means AS MATERIALIZED (SELECT * FROM cf_model.weighted_means('offset_contributions')),

-- Fitting the biases takes ten times as long as one prediction, so it is skipped if no pair needs the baseline.
fallback_biases AS MATERIALIZED (
    SELECT * FROM cf_model.all_biases(
        are_needed := (SELECT count(expected_rating) FROM neighbor_means)
        < (SELECT count(*) FROM query_table(pair_rows))
    )
)

SELECT
    input_pair.*,
    least(greatest(
        coalesce(
            expected_rating,
            (SELECT bias FROM fallback_biases WHERE side = 'mean')
            + coalesce(user_side.bias, 0) + coalesce(item_side.bias, 0),
            error('The model has no ratings to predict from. Load ratings, and build the model with them.')
        ),
        cf_model.rating_low()
    ), cf_model.rating_high())::FLOAT AS prediction
FROM query_table(pair_rows) AS input_pair
INNER JOIN query_table(requested_rows) USING (user_id)
LEFT JOIN cf_model.item_keys USING (item_id)
LEFT JOIN neighbor_means USING (user_key, item_key)
LEFT JOIN fallback_biases AS user_side ON user_side.side = 'user' AND user_key = user_side.member_key
LEFT JOIN fallback_biases AS item_side ON item_side.side = 'item' AND item_key = item_side.member_key;

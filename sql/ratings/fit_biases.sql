-- One row per user and per item with a rating, and one for the global mean. A rating's baseline is the global mean plus
-- the user's bias plus the item's bias.
--
-- The fit is 10 iterations of alternating least squares, with the default regularization of the Surprise library
-- (Koren, "Factor in the neighbors", 2010). No rating is read unless `is_needed` is true.
CREATE OR REPLACE MACRO cf_model.fit_biases(is_needed := TRUE) AS TABLE
WITH RECURSIVE training_ratings AS MATERIALIZED (
    SELECT user_key, item_key, rating FROM cf_model.training_pairs() WHERE rating IS NOT NULL AND is_needed
),

rating_summary AS MATERIALIZED (
    SELECT favg(rating) AS mean, any_value(user_key) AS any_key FROM training_ratings
),

als_iterations AS (
    SELECT DISTINCT 0 AS iteration, 'user' AS side, user_key AS member_key, 0::DOUBLE AS bias FROM training_ratings
    UNION ALL
    (
        WITH item_biases AS MATERIALIZED (
            SELECT
                any_value(iteration) + 1 AS next_iteration, item_key,
                (fsum(rating - bias) - count(*) * (SELECT mean FROM rating_summary)) / (10 + count(*)) AS item_bias
            FROM training_ratings
            INNER JOIN als_iterations ON user_key = member_key AND side = 'user' AND iteration < 10
            GROUP BY item_key
        )

        SELECT next_iteration, 'item', item_key, item_bias FROM item_biases
        UNION ALL
        SELECT
            any_value(next_iteration), 'user', user_key,
            (fsum(rating - item_bias) - count(*) * (SELECT mean FROM rating_summary)) / (15 + count(*))
        FROM training_ratings
        INNER JOIN item_biases USING (item_key)
        GROUP BY user_key
    )
)

SELECT side, member_key, bias FROM als_iterations WHERE iteration = 10
UNION ALL
SELECT 'mean', any_key, mean FROM rating_summary;

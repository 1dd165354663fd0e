-- One row per bias, with `side` as the measures see it, so that 'item' and 'user' are swapped under --by user.
--
-- The result is empty unless the interaction values are ratings.
CREATE OR REPLACE MACRO cf_model.side_biases() AS TABLE
WITH rating_value_biases AS (SELECT * FROM cf_model.all_biases()),

no_biases AS (SELECT * FROM cf_model.biases WHERE FALSE)

SELECT CASE side WHEN cf_model.by() THEN 'item' ELSE 'user' END AS side, member_key, bias
FROM query_table(CASE WHEN cf_model.value() = 'rating' THEN 'rating_value_biases' ELSE 'no_biases' END) AS model_biases
WHERE model_biases.side <> 'mean';

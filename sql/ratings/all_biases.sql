-- One row per bias: the biases that the build stored or, if the model stores none, the same biases fitted at query
-- time.
CREATE OR REPLACE MACRO cf_model.all_biases(are_needed := TRUE) AS TABLE
WITH query_time_biases AS (SELECT * FROM cf_model.fit_biases(is_needed := are_needed))

SELECT * FROM query_table(CASE WHEN cf_model.has_biases() THEN 'cf_model.biases' ELSE 'query_time_biases' END);

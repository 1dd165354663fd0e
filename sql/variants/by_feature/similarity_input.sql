-- One row per item and feature: the input of the similarity measures, with the feature in the role of the user.
CREATE OR REPLACE MACRO cf_model.similarity_input() AS TABLE
SELECT item_key, feature_key AS user_key, value, 1::DOUBLE AS freshness, step::DOUBLE AS step
FROM cf_model.features;

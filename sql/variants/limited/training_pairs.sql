-- One row per user-item pair that the model trains on, where a time window or --max-user-items excludes some pairs.
CREATE OR REPLACE MACRO cf_model.training_pairs() AS TABLE
SELECT * FROM cf_model.limited_pairs;

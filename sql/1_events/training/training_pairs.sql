-- One row per user-item pair that the model trains on, whether or not the interaction is positive.
CREATE OR REPLACE MACRO cf_model.training_pairs() AS TABLE
SELECT * FROM cf_model.built_pairs();

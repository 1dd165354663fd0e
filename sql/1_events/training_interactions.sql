-- One row per user and item with a positive interaction (`liked`). This is the training set.
CREATE OR REPLACE MACRO cf_model.training_interactions() AS TABLE
WITH all_training_pairs AS (SELECT * FROM cf_model.training_pairs())

SELECT * FROM cf_model.with_interaction_values('all_training_pairs') WHERE liked;

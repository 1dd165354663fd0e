-- One row per training pair of the current validation fold, which is a pair that precedes the holdout period.
CREATE OR REPLACE MACRO cf_model.training_pairs() AS TABLE
SELECT * FROM cf_fit_train;

-- One row per user (`source_key`) and item with a positive interaction at the build. `amount` is the weight with which
-- it contributes to the scores of similar users.
CREATE OR REPLACE MACRO cf_model.user_interactions() AS TABLE
WITH training_pair_values AS (SELECT user_key, item_key, value FROM cf_model.training_interactions())

SELECT user_key AS source_key, item_key, value AS amount FROM cf_model.residuals('training_pair_values');

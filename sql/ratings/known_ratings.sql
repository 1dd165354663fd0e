-- One row per rating that may contribute to a prediction, whether high or low, as a residual from its offsets.
--
-- An item-based model uses the requested users' current ratings: `profile_key` is the user, and `source_key` the rated
-- item. A model built --by user uses all ratings as of the build: `profile_key` is the item, and `source_key` the user.
CREATE OR REPLACE MACRO cf_model.known_ratings(history_rows) AS TABLE
WITH history_rating_values AS (SELECT user_key, item_key, rating AS value FROM query_table(history_rows)),

training_rating_values AS (SELECT user_key, item_key, rating AS value FROM cf_model.training_pairs())

SELECT
    CASE cf_model.by() WHEN 'item' THEN user_key ELSE item_key END AS profile_key,
    CASE cf_model.by() WHEN 'item' THEN item_key ELSE user_key END AS source_key,
    value AS residual
FROM cf_model.residuals(CASE cf_model.by() WHEN 'item' THEN 'history_rating_values' ELSE 'training_rating_values' END)
WHERE value IS NOT NULL;

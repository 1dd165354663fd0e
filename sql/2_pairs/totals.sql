-- One row, with statistics of the whole training set.
CREATE OR REPLACE MACRO cf_model.totals(interaction_rows) AS TABLE
SELECT
    count(DISTINCT user_key)::DOUBLE AS total_users,
    count(DISTINCT item_key)::DOUBLE AS total_items,
    sum(value) AS total_value,
    favg(value) AS global_mean,
    max(abs(value)) AS max_abs_value,
    cf_model.rating_step() AS rating_step,
    (cf_model.rating_high() - cf_model.rating_low()) / cf_model.rating_step() + 1 AS rating_levels
FROM query_table(interaction_rows);

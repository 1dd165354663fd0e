-- One row per item, with its `diagonal_entry` in the matrix that EASE inverts: its weighted squared norm plus
-- the ridge penalty.
CREATE OR REPLACE MACRO cf_work.ease_diagonal(interaction_rows, ridge, item_ridge, damping) AS TABLE
WITH user_sample_weights AS (
    SELECT user_key, cf_work.ease_sample_weight(items, avg(items) OVER (), damping) AS sample_weight
    FROM cf_work.user_stats(interaction_rows)
)

SELECT item_key, sum(value * value * sample_weight) + ridge + item_ridge * count(*) AS diagonal_entry
FROM query_table(interaction_rows)
INNER JOIN user_sample_weights USING (user_key)
GROUP BY item_key;

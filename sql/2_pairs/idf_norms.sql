-- One row per item, with the L2 norm of its vector of sqrt(value) * idf. The norm is NaN if any value is negative.
CREATE OR REPLACE MACRO cf_model.idf_norms(interaction_rows) AS TABLE
SELECT
    item_key,
    CASE
        WHEN min(value) < 0 THEN 'nan'::DOUBLE
        ELSE sqrt(sum(value * pow(cf_work.idf(total_items, items), 2)))
    END AS idf_norm
FROM query_table(interaction_rows)
INNER JOIN cf_work.user_stats(interaction_rows) USING (user_key)
CROSS JOIN cf_model.totals(interaction_rows)
GROUP BY item_key;

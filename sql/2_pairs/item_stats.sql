-- One row per item, with statistics of its interactions.
--
-- Every statistic is a DOUBLE, because products of INTEGER counts overflow. `favg` is `avg` with compensated summation,
-- so its rounding error does not grow with the row count.
CREATE OR REPLACE MACRO cf_work.item_stats(interaction_rows) AS TABLE
SELECT
    item_key,
    count(*)::DOUBLE AS users,
    sum(freshness) AS fresh_users,
    sum(value) AS total,
    favg(value) AS mean,
    sqrt(sum(value * value)) AS norm
FROM query_table(interaction_rows)
GROUP BY item_key;

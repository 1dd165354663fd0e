-- One row per user, with the count and the mean value of their interactions.
CREATE OR REPLACE MACRO cf_work.user_stats(interaction_rows) AS TABLE
SELECT user_key, count(*)::DOUBLE AS items, favg(value) AS mean
FROM query_table(interaction_rows)
GROUP BY user_key;

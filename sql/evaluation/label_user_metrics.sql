-- One row per tested user: their row of `user_metric_rows`, with `real_user_id` from `tested_user_rows`, and with
-- `is_cold`, which is true if the real user has no training event.
CREATE OR REPLACE MACRO cf_work.label_user_metrics(user_metric_rows, tested_user_rows) AS TABLE
SELECT *, real_user_id NOT IN (SELECT user_id FROM cf_model.user_keys) AS is_cold
FROM query_table(user_metric_rows)
INNER JOIN query_table(tested_user_rows) USING (user_id);

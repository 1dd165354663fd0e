-- One row per model and baseline: the mean of each per-user metric over all folds, and the gain over the best baseline.
-- `test_case_rows` has the columns of label_user_metrics, plus name, is_baseline, fold and `metric_value`, which is
-- the primary metric.
CREATE OR REPLACE MACRO cf_work.summarize_user_metrics(test_case_rows) AS TABLE
WITH metric_means AS (
    SELECT
        name,
        avg(ndcg) AS ndcg,
        avg(precision) AS precision,
        avg(recall) AS recall,
        avg(f1) AS f1,
        avg(hit_rate) AS hit_rate,
        avg(mrr) AS mrr,
        avg(map) AS map,
        avg(new_precision) AS new_precision,
        avg(metric_value) FILTER (WHERE NOT is_cold) AS for_known,
        avg(metric_value) FILTER (WHERE is_cold) AS for_cold
    FROM query_table(test_case_rows)
    GROUP BY name
)

SELECT * FROM metric_means INNER JOIN cf_work.compare_to_baseline(test_case_rows) USING (name);

-- One row, with the micro-averaged metrics, which pool the items of all users, including users without held-out items.
CREATE OR REPLACE MACRO cf_work.pooled_metrics(list_rows, ground_truth_rows, user_metric_rows) AS TABLE
SELECT
    coalesce(total_hits / nullif(total_listed, 0), 0) AS pooled_precision,
    total_hits / total_relevant AS pooled_recall,
    distinct_listed / distinct_relevant AS test_coverage
FROM (SELECT sum(hits) AS total_hits, sum(relevant_count) AS total_relevant FROM query_table(user_metric_rows))
CROSS JOIN (
    SELECT count(*) AS total_listed, count(DISTINCT item_id) AS distinct_listed FROM query_table(list_rows)
)
CROSS JOIN (SELECT count(DISTINCT item_id) AS distinct_relevant FROM query_table(ground_truth_rows));

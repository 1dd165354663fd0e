-- One row per `name`, with the mean of `metric_value` and the half-width (`margin`) of its 95% confidence interval.
--
-- One user's rows, from several folds or events, are not independent. They have the same `cluster_id`, by which the
-- standard error is clustered.
CREATE OR REPLACE MACRO cf_work.confidence_intervals(metric_rows) AS TABLE
WITH cluster_totals AS (
    SELECT name, sum(metric_value) AS total, count(*) AS case_count
    FROM query_table(metric_rows)
    GROUP BY name, cluster_id
),

overall_means AS (
    SELECT name, sum(total) / sum(case_count) AS mean, count(*) AS cluster_count FROM cluster_totals GROUP BY name
)

SELECT
    name,
    mean,
    cf_work.student_t(cluster_count - 1)
    * sqrt(sum(pow(total - mean * case_count, 2)) * cluster_count / nullif(cluster_count - 1, 0))
    / sum(case_count) AS margin
FROM cluster_totals
INNER JOIN overall_means USING (name)
GROUP BY name, mean, cluster_count;

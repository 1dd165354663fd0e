-- One row per model or baseline, with its confidence margin. A model also has its gain over the best baseline, from
-- differences that are paired by user.
--
-- `case_rows` has the columns `name`, `is_baseline`, `fold`, `user_id`, `real_user_id` and `metric_value`.
CREATE OR REPLACE MACRO cf_work.compare_to_baseline(case_rows) AS TABLE
WITH clustered_cases AS (SELECT *, real_user_id AS cluster_id FROM query_table(case_rows)),

top_baseline AS (
    SELECT name
    FROM query_table(case_rows)
    WHERE is_baseline
    GROUP BY name
    ORDER BY round(avg(metric_value), 12) DESC, name
    LIMIT 1
),

paired_differences AS (
    SELECT model.name, model.real_user_id AS cluster_id, model.metric_value - baseline.metric_value AS metric_value
    FROM query_table(case_rows) AS model
    INNER JOIN query_table(case_rows) AS baseline USING (fold, user_id)
    WHERE NOT model.is_baseline AND baseline.name = (SELECT name FROM top_baseline)
)

SELECT
    name, unpaired.margin, (SELECT name FROM top_baseline) AS best_baseline,
    paired.mean AS gain, paired.mean - paired.margin AS gain_low, paired.mean + paired.margin AS gain_high
FROM cf_work.confidence_intervals('clustered_cases') AS unpaired
LEFT JOIN cf_work.confidence_intervals('paired_differences') AS paired USING (name);

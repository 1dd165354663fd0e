-- One row per variant, with the `mean` of a metric, its relative `lift` over the control, and the lift's 95% interval.
--
-- `variant_metric_rows` is the input of confidence_intervals, where `name` is the variant and `cluster_id` the user.
-- The variants have different users, so by the delta method the squared relative margins of the two means add up to the
-- squared margin of the log of their ratio. That requires both means to be positive.
CREATE OR REPLACE MACRO cf_work.relative_lifts(variant_metric_rows, control_rows) AS TABLE
WITH variant_means AS (SELECT * FROM cf_work.confidence_intervals(variant_metric_rows)),

ratios_to_control AS (
    SELECT
        tested.name AS variant, tested.mean,
        tested.mean / reference.mean AS mean_ratio,
        CASE
            WHEN tested.mean > 0
                THEN sqrt(pow(tested.margin / tested.mean, 2) + pow(reference.margin / reference.mean, 2))
        END AS log_margin
    FROM variant_means AS tested
    LEFT JOIN (SELECT * FROM variant_means SEMI JOIN query_table(control_rows) ON name = control_variant) AS reference
        ON tested.name <> reference.name AND reference.mean > 0
)

SELECT
    variant, mean, mean_ratio - 1 AS lift,
    mean_ratio * exp(-log_margin) - 1 AS lift_low, mean_ratio * exp(log_margin) - 1 AS lift_high
FROM ratios_to_control;

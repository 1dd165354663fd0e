-- One row per variant of the experiment `experiment_name`, with the control first.
--
-- Events are attributed among this experiment's impressions only, so that concurrent experiments do not take each
-- other's events. `clicks` counts the impressions that have a positive event. Without `requested_control`, the control
-- is the variant named control, else the first of `assigned_variants`, else the first by name.
CREATE OR REPLACE MACRO cf_work.variant_results(
    experiment_name, requested_control, assigned_variants, max_delay
) AS TABLE
WITH experiment_impressions AS MATERIALIZED (
    SELECT * FROM main.impressions WHERE experiment = experiment_name AND variant IS NOT NULL
),

experiment_events AS MATERIALIZED (SELECT * FROM cf_work.last_touch_events('experiment_impressions', max_delay)),

exposed_users AS MATERIALIZED (
    SELECT * FROM cf_work.experiment_users('experiment_impressions', 'experiment_events', max_delay)
),

variant_checks AS MATERIALIZED (
    SELECT * FROM cf_work.assignment_checks('exposed_users', experiment_name, assigned_variants)
),

chosen_control AS MATERIALIZED (
    SELECT
        CASE
            WHEN requested_control IS NULL OR variant = requested_control::VARCHAR THEN variant
            ELSE error('The experiment has no variant ' || requested_control::VARCHAR || '.')
        END AS control_variant
    FROM (
        SELECT variant FROM variant_checks
        ORDER BY
            variant = requested_control::VARCHAR DESC, lower(variant) = 'control' DESC,
            list_position(assigned_variants::VARCHAR[], variant) NULLS LAST, variant
        LIMIT 1
    )
),

click_cases AS MATERIALIZED (
    SELECT variant AS name, user_id AS cluster_id, (clicked.shown_at IS NOT NULL)::INTEGER AS metric_value
    FROM (SELECT DISTINCT user_id, item_id, shown_at FROM experiment_impressions) AS shown
    LEFT JOIN (SELECT DISTINCT user_id, item_id, shown_at FROM experiment_events WHERE is_positive) AS clicked
        USING (user_id, item_id, shown_at)
    INNER JOIN exposed_users USING (user_id)
),

revenue_cases AS (SELECT variant AS name, user_id AS cluster_id, attributed_revenue AS metric_value FROM exposed_users),

total_revenue_cases AS (
    SELECT variant AS name, user_id AS cluster_id, total_revenue AS metric_value FROM exposed_users
),

click_counts AS (
    SELECT name AS variant, count(*) AS impression_count, sum(metric_value)::BIGINT AS click_count
    FROM click_cases
    GROUP BY name
)

SELECT
    variant, users, coalesce(impression_count, 0) AS impressions, coalesce(click_count, 0) AS clicks,
    click_lifts.mean AS click_rate,
    revenue_lifts.mean AS revenue_per_user,
    total_lifts.mean AS total_revenue_per_user,
    click_lifts.lift AS click_rate_lift,
    click_lifts.lift_low AS click_rate_lift_low,
    click_lifts.lift_high AS click_rate_lift_high,
    revenue_lifts.lift AS revenue_lift,
    revenue_lifts.lift_low AS revenue_lift_low,
    revenue_lifts.lift_high AS revenue_lift_high,
    total_lifts.lift AS total_revenue_lift,
    total_lifts.lift_low AS total_revenue_lift_low,
    total_lifts.lift_high AS total_revenue_lift_high,
    variant = control_variant AS is_control,
    expected_users, has_ratio_mismatch, mixed_users, misassigned_users
FROM variant_checks
LEFT JOIN click_counts USING (variant)
LEFT JOIN cf_work.relative_lifts('click_cases', 'chosen_control') AS click_lifts USING (variant)
LEFT JOIN cf_work.relative_lifts('revenue_cases', 'chosen_control') AS revenue_lifts USING (variant)
LEFT JOIN cf_work.relative_lifts('total_revenue_cases', 'chosen_control') AS total_lifts USING (variant)
CROSS JOIN chosen_control
ORDER BY is_control DESC, variant;

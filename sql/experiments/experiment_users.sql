-- One row per user of an experiment's `impression_rows`, with their variant and their revenue.
--
-- A user belongs to the first variant that they saw. `attributed_revenue` is that of `attributed_rows`. `total_revenue`
-- is that of all their events, from their first impression until `max_delay` after the experiment's last one.
CREATE OR REPLACE MACRO cf_work.experiment_users(impression_rows, attributed_rows, max_delay) AS TABLE
WITH first_exposures AS (
    SELECT
        user_id, arg_min(variant, (shown_at, variant)) AS variant, min(variant) < max(variant) AS is_mixed,
        min(shown_at) AS first_shown_at, max(max(shown_at)) OVER () + max_delay::INTERVAL AS experiment_end
    FROM query_table(impression_rows)
    GROUP BY user_id
),

attributed_revenues AS (
    SELECT user_id, sum(revenue) AS revenue_sum FROM query_table(attributed_rows) GROUP BY user_id
),

total_revenues AS (
    SELECT user_id, sum(revenue) AS revenue_sum
    FROM cf_work.outcome_events()
    INNER JOIN first_exposures USING (user_id)
    WHERE clicked_at BETWEEN first_shown_at AND experiment_end
    GROUP BY user_id
)

SELECT
    user_id, variant, is_mixed,
    coalesce(attributed_revenues.revenue_sum, 0) AS attributed_revenue,
    coalesce(total_revenues.revenue_sum, 0) AS total_revenue
FROM first_exposures
LEFT JOIN attributed_revenues USING (user_id)
LEFT JOIN total_revenues USING (user_id);

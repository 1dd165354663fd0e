-- One row per row of `event_rows`. If `is_enabled`, the undated events of a user's basket all get the `arrival` of its
-- last one, which makes the basket one step.
CREATE OR REPLACE MACRO cf_work.with_basket_steps(event_rows, is_enabled) AS TABLE
SELECT * REPLACE (
    CASE
        WHEN NOT is_enabled THEN arrival
        WHEN happened_at IS NULL AND basket_id IS NOT NULL THEN max(arrival) OVER (PARTITION BY user_id, basket_id)
        ELSE arrival
    END AS arrival
)
FROM query_table(event_rows);

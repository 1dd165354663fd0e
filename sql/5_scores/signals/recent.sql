-- One row per history item, weighted by recency. Each step has 0.7 times the weight of the following one.
CREATE OR REPLACE MACRO recent_signal(history) AS TABLE
SELECT *, cf_work.step_share(0.7, steps_back, step_items, user_steps) AS amount
FROM query_table(history);

COMMENT ON MACRO TABLE recent_signal IS
'Items similar to the user''s most recent items. Each step has 0.7 times the weight of the following one.
Signal: through=neighbors, needs=order.';

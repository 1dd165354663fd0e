-- One row per history item, weighted by recency. Each step has 0.9 times the weight of the following one.
CREATE OR REPLACE MACRO window_signal(history) AS TABLE
SELECT *, cf_work.step_share(0.9, steps_back, step_items, user_steps) AS amount
FROM query_table(history);

COMMENT ON MACRO TABLE window_signal IS
'Items chosen shortly before or after the user''s recent items. The neighbors come from window_similarity.
Signal: through=window, needs=order.';

-- One row per history item, weighted by recency. Each step has 0.6 times the weight of the following one.
CREATE OR REPLACE MACRO forward_signal(history) AS TABLE
SELECT *, cf_work.step_share(0.6, steps_back, step_items, user_steps) AS amount
FROM query_table(history);

COMMENT ON MACRO TABLE forward_signal IS
'Items that follow the user''s recent items within a few steps. The neighbors come from forward_similarity.
Signal: through=forward, needs=order, offered=last.';

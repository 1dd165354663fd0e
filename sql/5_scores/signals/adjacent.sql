-- One row per history item, with a total weight of 1 for the latest step and 0 for the others.
CREATE OR REPLACE MACRO adjacent_signal(history) AS TABLE
SELECT *, (steps_back = 0)::INTEGER / step_items AS amount
FROM query_table(history);

COMMENT ON MACRO TABLE adjacent_signal IS
'Items that directly follow the user''s latest item. The neighbors come from adjacent_similarity.
Signal: through=adjacent, needs=order, offered=sessions.';

-- One row per history item, weighted as in the signal `adjacent`. two_hop_similarity.sql defines the neighbor table.
CREATE OR REPLACE MACRO two_hop_last_signal(history) AS TABLE
SELECT *, (steps_back = 0)::INTEGER / step_items AS amount
FROM query_table(history);

COMMENT ON MACRO TABLE two_hop_last_signal IS
'Neighbors of the neighbors of the user''s latest item. The neighbors come from two_hop_similarity.
Signal: through=two_hop, needs=order, offered=sessions.';

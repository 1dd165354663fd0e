-- One row per history item, weighted by recency. two_hop_similarity.sql defines the neighbor table.
--
-- The table spreads each item's weight thinly, and the factor 3 keeps the sums in the logarithmic range of `terms`.
CREATE OR REPLACE MACRO two_hop_signal(history) AS TABLE
SELECT *, 3 * cf_work.step_share(0.75, steps_back, step_items, user_steps) AS amount
FROM query_table(history);

COMMENT ON MACRO TABLE two_hop_signal IS
'Neighbors of the neighbors of the user''s recent items. The neighbors come from two_hop_similarity.
Signal: through=two_hop, needs=order.';

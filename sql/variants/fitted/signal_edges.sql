-- One row per neighbor table (`through`) and edge in it, from a history item (`source_key`) to a candidate.
--
-- In the table `itself`, each item's only neighbor is the item itself, which scores a user's own events with that item.
CREATE OR REPLACE MACRO cf_model.signal_edges() AS TABLE
SELECT 'neighbors' AS through, source_key, item_key, similarity, support FROM cf_model.neighbor_edges()
UNION ALL
SELECT measure, query_key, neighbor_key, similarity, support FROM cf_model.signal_neighbors
UNION ALL
SELECT 'itself', item_key AS source_key, item_key, 1, NULL FROM cf_model.item_keys;

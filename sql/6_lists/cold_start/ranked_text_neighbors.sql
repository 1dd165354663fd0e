-- One row per item and text neighbor, where at least one of the two is a cold-start item.
--
-- `support` is 0, because no shared user is involved. `is_new` is true if the neighbor is a cold-start item.
CREATE OR REPLACE MACRO cf_model.ranked_text_neighbors() AS TABLE
SELECT
    query_item.item_id AS query_id, neighbor_item.item_id AS neighbor_id, query_key, neighbor_key,
    row_number() OVER (PARTITION BY query_item.item_id ORDER BY similarity DESC, neighbor_item.tie_rank) AS rank,
    similarity, 0 AS support, cold_neighbor.item_key IS NOT NULL AS is_new
FROM cf_model.signal_neighbors
INNER JOIN cf_model.item_ranks AS query_item ON query_key = query_item.item_key
INNER JOIN cf_model.item_ranks AS neighbor_item ON neighbor_key = neighbor_item.item_key
LEFT JOIN cf_model.cold_start_items AS cold_query ON query_key = cold_query.item_key
LEFT JOIN cf_model.cold_start_items AS cold_neighbor ON neighbor_key = cold_neighbor.item_key
WHERE measure = 'text' AND coalesce(cold_query.item_key, cold_neighbor.item_key) IS NOT NULL;

-- One row per item (`source_key`) and cold-start item among its text neighbors.
--
-- `edge_weight` is the text similarity times the cold-start item's prior.
CREATE OR REPLACE MACRO cf_model.cold_start_edges() AS TABLE
SELECT
    query_key AS source_key, neighbor_key AS item_key, similarity,
    (similarity * cold_start_prior)::FLOAT AS edge_weight
FROM cf_model.signal_neighbors
INNER JOIN cf_model.cold_start_items ON neighbor_key = cold_start_items.item_key
WHERE measure = 'text';

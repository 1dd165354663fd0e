-- One row per stored neighbor pair, as a directed edge from a history item (`source_key`) to a candidate (`item_key`).
CREATE OR REPLACE MACRO cf_model.neighbor_edges() AS TABLE
SELECT
    CASE WHEN cf_model.is_top_k_per_source() THEN query_key ELSE neighbor_key END AS source_key,
    CASE WHEN cf_model.is_top_k_per_source() THEN neighbor_key ELSE query_key END AS item_key,
    similarity,
    support
FROM cf_model.top_neighbors;

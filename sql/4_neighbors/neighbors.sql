-- One row per item and each of its K nearest neighbors.
CREATE OR REPLACE VIEW neighbors AS
SELECT query_id AS item_id, neighbor_id, rank, similarity, support
FROM cf_model.ranked_neighbors('item');

COMMENT ON VIEW neighbors IS
'One row per item and each of its K nearest neighbors, as of the last build. similarity is the weight that scoring
uses, and support is the count of shared users.';

-- One row per user and each of their K nearest users.
CREATE OR REPLACE VIEW user_neighbors AS
SELECT query_id AS user_id, neighbor_id, rank, similarity, support
FROM cf_model.ranked_neighbors('user');

COMMENT ON VIEW user_neighbors IS
'One row per user and each of their K nearest users. It is empty unless the model was built with --by user.';

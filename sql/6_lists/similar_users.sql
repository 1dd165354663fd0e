-- One row per nearest neighbor of the user `to_user`.
CREATE OR REPLACE MACRO similar_users(to_user, n := 10) AS TABLE
WITH query_user_neighbors AS (SELECT * FROM cf_model.ranked_neighbors('user') WHERE query_id = cf_work.as_id(to_user))

SELECT rank, neighbor_id AS user_id, similarity, support
FROM query_table(cf_model.require_capabilities('query_user_neighbors', ['user'], to_user IS NULL))
WHERE rank <= n
ORDER BY rank;

COMMENT ON MACRO TABLE similar_users IS
'A user''s nearest neighbors: rank, user_id, similarity, support. It requires a model that was built with --by user.';

-- One row per allowed neighbor of `neighbor_rows`, ranked under --boost.
--
-- The query item's id is returned as `user_key`, so that the rules for users' lists apply unchanged.
CREATE OR REPLACE MACRO cf_work.allowed_neighbors(neighbor_rows, allowed_rows) AS TABLE
WITH boosted_neighbors AS (
    SELECT
        query_id AS user_key, neighbor_key::INTEGER AS item_key, neighbor_id, support, similarity, 'near' AS origin,
        cf_work.boosted(score, boost_factor, FALSE)::FLOAT AS score, rank AS stored_rank
    FROM query_table(neighbor_rows)
    INNER JOIN query_table(allowed_rows) AS allowed_item ON neighbor_key = allowed_item.item_key
)

SELECT *, row_number() OVER (PARTITION BY user_key ORDER BY score DESC, stored_rank) AS rank
FROM boosted_neighbors;

-- One row per member and each of its K nearest neighbors, with ids and ranks.
--
-- The result is empty unless the model compares `requested_side`, which is 'item' or 'user'.
CREATE OR REPLACE MACRO cf_model.ranked_neighbors(requested_side) AS TABLE
SELECT
    query_member.member_id AS query_id,
    neighbor_member.member_id AS neighbor_id,
    query_key,
    neighbor_key,
    row_number() OVER (PARTITION BY query_member.member_id ORDER BY similarity DESC, neighbor_member.tie_rank) AS rank,
    similarity,
    support
FROM cf_model.top_neighbors
INNER JOIN cf_model.members() AS query_member ON query_key = query_member.member_key::INTEGER
INNER JOIN cf_model.members() AS neighbor_member ON neighbor_key = neighbor_member.member_key::INTEGER
WHERE cf_model.is_built() AND cf_model.by() = requested_side
QUALIFY rank <= cf_model.k();

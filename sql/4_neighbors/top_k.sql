-- One row per member and each of its `neighbor_limit` most similar neighbors, from `similarity_threshold` up.
--
-- Similarities are rounded to FLOAT first, so that the order is the same on every run and engine. Ties go to the more
-- popular neighbor, and then to the lower id.
CREATE OR REPLACE MACRO cf_model.top_k(supported_rows, neighbor_limit, similarity_threshold) AS TABLE
WITH keyed_similarities AS (
    SELECT
        query_member.member_key AS query_key, neighbor_member.member_key AS neighbor_key, neighbor_member.tie_rank,
        try_cast(similarity AS FLOAT) AS similarity, support::INTEGER AS support
    FROM query_table(supported_rows)
    INNER JOIN cf_model.members() AS query_member ON query_id::VARCHAR = query_member.member_id
    INNER JOIN cf_model.members() AS neighbor_member ON neighbor_id::VARCHAR = neighbor_member.member_id
    WHERE query_id <> neighbor_id
)

SELECT query_key, neighbor_key, similarity, support
FROM keyed_similarities
WHERE isfinite(similarity) AND similarity >= similarity_threshold::FLOAT
QUALIFY row_number() OVER (PARTITION BY query_key ORDER BY similarity DESC, tie_rank) <= neighbor_limit;

-- One row per pair with at least --min-support shared users. `query_id` is the side for which the top K is selected.
--
-- Under --neighborhood source, each history item keeps its K best candidates. Otherwise each candidate keeps its K best
-- history items. Under --by user, each user always keeps their K nearest users.
CREATE OR REPLACE MACRO cf_model.supported_pairs(similarity_rows) AS TABLE
SELECT
    CASE WHEN cf_model.is_top_k_per_source() THEN item_id ELSE neighbor_id END AS query_id,
    CASE WHEN cf_model.is_top_k_per_source() THEN neighbor_id ELSE item_id END AS neighbor_id,
    similarity,
    support
FROM query_table(similarity_rows)
WHERE support >= cf_model.min_support();

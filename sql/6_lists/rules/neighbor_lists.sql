-- One row per item and each of its first `list_length` neighbors under the list rules.
--
-- `neighbor_rows` has rows of ranked_neighbors, and `text_rows` has rows of ranked_text_neighbors. A boost changes the
-- order, but not the returned `similarity`. `pair_condition` is a --where that refers to `source`, or NULL.
CREATE OR REPLACE MACRO cf_model.neighbor_lists(
    neighbor_rows, text_rows, allowed_rows, list_length, caps, penalty, cold_start_quota, page_length, pair_condition
) AS TABLE
WITH passing_neighbors AS (SELECT * FROM cf_model.filter_by_source(neighbor_rows, pair_condition)),

passing_text_neighbors AS (SELECT * FROM cf_model.filter_by_source(text_rows, pair_condition)),

neighbor_candidates AS (SELECT * FROM cf_model.similar_candidates('passing_neighbors', 'passing_text_neighbors')),

cold_start_neighbor_candidates AS (SELECT *, similarity AS score FROM passing_text_neighbors WHERE is_new),

neighbors_by_score AS (SELECT * FROM cf_work.allowed_neighbors('neighbor_candidates', allowed_rows)),

reranked_neighbors AS (
    SELECT * FROM cf_model.rerank(
        'neighbors_by_score', caps, penalty, 0, cf_work.overfetch_length(list_length, cold_start_quota)
    )
),

regular_neighbors AS (
    SELECT * FROM query_table(
        CASE WHEN cardinality(caps) > 0 OR penalty > 0 THEN 'reranked_neighbors' ELSE 'neighbors_by_score' END
    )
    WHERE rank <= cf_work.overfetch_length(list_length, cold_start_quota)
),

allowed_cold_start_neighbors AS (
    SELECT * FROM cf_work.allowed_neighbors('cold_start_neighbor_candidates', allowed_rows)
),

neighbors_with_cold_start AS (
    SELECT * FROM cf_model.merge_cold_start(
        'regular_neighbors', 'allowed_cold_start_neighbors', caps, cold_start_quota, page_length, list_length
    )
)

SELECT user_key AS item_id, neighbor_id, rank, similarity, support
FROM query_table(CASE
    WHEN cold_start_quota > 0 THEN cf_model.require_capabilities('neighbors_with_cold_start', ['text'], FALSE)
    ELSE 'regular_neighbors'
END);

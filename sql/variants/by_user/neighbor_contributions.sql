-- One row per user, candidate and similar user (`source_key`) who has a positive interaction with the candidate.
CREATE OR REPLACE MACRO cf_model.neighbor_contributions(requested_rows, history_rows) AS TABLE
WITH similar_user_contributions AS (
    SELECT user_key, item_key, 'neighbors' AS signal, source_key, similarity, support, amount, 1::DOUBLE AS recency
    FROM query_table(requested_rows)
    INNER JOIN cf_model.top_neighbors ON user_key = query_key
    INNER JOIN cf_model.user_interactions() ON neighbor_key = source_key
)

SELECT * FROM cf_model.with_offsets('similar_user_contributions');

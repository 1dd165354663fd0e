-- One row per user and allowed, unseen cold-start item, ranked by its score from text similarity.
CREATE OR REPLACE MACRO cf_model.cold_start_candidates(history_rows, allowed_rows) AS TABLE
WITH text_edge_contributions AS (SELECT * FROM cf_model.cold_start_contributions(history_rows)),

unseen_cold_start_scores AS (
    SELECT user_key, item_key, tie_rank, cf_work.boosted(score::FLOAT, boost_factor, FALSE)::FLOAT AS score
    FROM cf_work.cold_start_scores('text_edge_contributions')
    INNER JOIN query_table(allowed_rows) USING (item_key)
    ANTI JOIN (SELECT user_key, item_key FROM query_table(history_rows) WHERE is_seen) USING (user_key, item_key)
)

SELECT
    user_key, item_key, score, 'new' AS origin,
    row_number() OVER (PARTITION BY user_key ORDER BY score DESC, tie_rank) AS rank
FROM unseen_cold_start_scores;

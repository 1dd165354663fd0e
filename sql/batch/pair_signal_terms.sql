-- One row per row of `pair_rows`, with its score from neighbor contributions (`neighbor_score`) and a map of that score's
-- terms by signal (`neighbor_terms`). Both are NULL for a pair without contributions.
--
-- A user is cold if none of their positive items is known to the model. The compiled engine replaces this step.
CREATE OR REPLACE MACRO cf_model.pair_signal_terms(requested_rows, history_rows, pair_rows) AS TABLE
WITH contributions_to_pairs AS (
    SELECT * FROM cf_model.pair_contributions(requested_rows, history_rows, pair_rows)
),

terms_per_signal AS (
    SELECT
        user_key, item_key, signal, term, tie_rank, boost_factor, NULL::FLOAT AS hot_score, 0 AS seen,
        cf_work.choose_by_session(has_session, item_term, session_term) AS item_term
    FROM cf_model.terms('contributions_to_pairs')
    INNER JOIN cf_model.item_scores USING (item_key)
    LEFT JOIN cf_model.session_users(history_rows) USING (user_key)
),

term_maps AS (
    SELECT user_key, item_key, map(list(signal), list(term::DOUBLE)) AS neighbor_terms
    FROM terms_per_signal
    GROUP BY user_key, item_key
),

warm_user_keys AS (
    SELECT DISTINCT user_key, TRUE AS is_warm FROM query_table(history_rows) WHERE liked AND item_key >= 0
)

SELECT input_pair.*, is_warm IS NULL AS is_cold, has_session, score AS neighbor_score, neighbor_terms
FROM query_table(pair_rows) AS input_pair
LEFT JOIN cf_model.scores('terms_per_signal') USING (user_key, item_key)
LEFT JOIN term_maps USING (user_key, item_key)
LEFT JOIN warm_user_keys USING (user_key)
LEFT JOIN cf_model.session_users(history_rows) USING (user_key);

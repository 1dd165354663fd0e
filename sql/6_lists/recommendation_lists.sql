-- One row per requested user and listed item. Every list that is computed in SQL is assembled here.
--
-- The steps are: generate candidates, keep the allowed ones, score and rank them, re-rank under the list rules, and
-- merge in cold-start items.
CREATE OR REPLACE MACRO cf_model.recommendation_lists(
    requested_rows, history_rows, allowed_rows, list_length, caps, penalty, repeat_slots,
    cold_start_quota := 0, page_length := 0
) AS TABLE
WITH history_contributions AS (SELECT * FROM cf_model.neighbor_contributions(requested_rows, history_rows)),

-- The candidates are the neighbors of the history items, and the popular items. The third branch flags seen items.
generated_candidates AS (
    SELECT user_key, item_key, term, NULL::FLOAT AS hot_score, 0 AS seen
    FROM cf_model.terms('history_contributions')
    UNION ALL
    SELECT user_key, item_key, NULL, hot_score, 0 FROM cf_model.popular_candidates(
        requested_rows, history_rows, allowed_rows,
        -- A rule that skips items may need the whole catalog.
        CASE
            WHEN cardinality(caps) > 0 OR penalty > 0 THEN cf_model.item_count()
            ELSE cf_work.overfetch_length(list_length, cold_start_quota)
        END
    )
    UNION ALL
    -- `seen` is 1 for a positive item that a fitted model may list as a repeat, and 2 for an item to remove.
    SELECT
        user_key, item_key, NULL, NULL,
        CASE WHEN cf_model.is_fitted() AND repeat_slots > 0 AND liked THEN 1 ELSE 2 END
    FROM query_table(history_rows)
    WHERE is_seen
),

allowed_candidate_terms AS (
    SELECT
        generated_candidates.*, tie_rank, boost_factor,
        cf_work.choose_by_session(has_session, item_term, session_term) AS item_term
    FROM generated_candidates
    INNER JOIN query_table(allowed_rows) USING (item_key)
    LEFT JOIN cf_model.session_users(history_rows) USING (user_key)
),

-- Seen items are removed here. Scores are rounded to FLOAT, so that the order is the same on every run and engine.
-- `score < 3e38` holds only for a candidate with neighbor contributions whose score fits in a FLOAT.
ranked_candidate_scores AS (
    SELECT
        user_key, item_key,
        CASE WHEN seen = 1 THEN 'repeat' WHEN candidate.score < 3e38 THEN 'cf' ELSE 'hot' END AS origin,
        CASE
            WHEN candidate.score < 3e38 THEN cf_work.boosted(candidate.score::FLOAT, boost_factor, cf_model.is_fitted())
            ELSE hot_score
        END::FLOAT AS rounded_score,
        row_number() OVER (PARTITION BY user_key ORDER BY rounded_score DESC, tie_rank) AS rank
    FROM cf_model.scores('allowed_candidate_terms') AS candidate
    WHERE seen < 2 AND rounded_score IS NOT NULL
),

lists_by_score AS (SELECT user_key, item_key, rounded_score AS score, origin, rank FROM ranked_candidate_scores),

lists_with_repeats AS (
    SELECT * FROM lists_by_score
    UNION ALL BY NAME
    SELECT * EXCLUDE (repeat_count) FROM cf_model.repeat_candidates(history_rows, allowed_rows)
    WHERE repeat_slots > 0
),

reranked_lists AS (
    SELECT * FROM cf_model.rerank(
        'lists_with_repeats', caps, penalty, repeat_slots, cf_work.overfetch_length(list_length, cold_start_quota)
    )
),

regular_lists AS (
    SELECT user_key, rank, item_key, score, origin
    FROM query_table(CASE
        WHEN cardinality(caps) > 0 OR penalty > 0 OR repeat_slots > 0 THEN 'reranked_lists'
        ELSE 'lists_by_score'
    END)
    WHERE rank <= cf_work.overfetch_length(list_length, cold_start_quota)
),

ranked_cold_start_items AS (SELECT * FROM cf_model.cold_start_candidates(history_rows, allowed_rows)),

lists_with_cold_start AS (
    SELECT * FROM cf_model.merge_cold_start(
        'regular_lists', 'ranked_cold_start_items', caps, cold_start_quota, page_length, list_length
    )
)

SELECT user_key, rank, item_key, score, origin
FROM query_table(CASE
    WHEN cold_start_quota > 0 THEN cf_model.require_capabilities('lists_with_cold_start', ['text'], FALSE)
    ELSE 'regular_lists'
END);

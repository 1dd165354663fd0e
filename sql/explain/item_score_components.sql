-- One row per item and item signal, with the signal's contribution to the score for the single user of `history_rows`.
CREATE OR REPLACE MACRO cf_model.item_score_components(history_rows, item_scale) AS TABLE
WITH user_flags AS (
    SELECT
        count(*) FILTER (WHERE liked AND item_key >= 0) = 0 AS is_cold,
        count(*) FILTER (WHERE liked AND in_session = 1) > 0 AS has_session
    FROM query_table(history_rows)
)

SELECT
    item_key,
    signal,
    CASE
        WHEN signal IN ('trend', 'surge', 'slow_trend') THEN 'trending'
        WHEN signal = 'popularity' THEN 'popular'
        ELSE 'item'
    END AS reason,
    cf_work.scale_popularity(
        CASE WHEN is_cold THEN cold_term ELSE cf_work.choose_by_session(has_session, term, session_term) END, item_scale, TRUE
    ) AS contribution
FROM cf_model.item_terms(), user_flags
WHERE contribution IS NOT NULL;

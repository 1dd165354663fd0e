-- One row per row of pair_signal_terms, with the `score` that it has in a list, and a map (`signals`) of the terms that
-- sum to it.
--
-- A pair without neighbor contributions gets its item's popularity score. In a plain model that may be a negated rank,
-- which is reported as the term `backfill`.
CREATE OR REPLACE MACRO cf_model.scored_pairs(pair_term_rows) AS TABLE
WITH item_term_maps AS (
    SELECT
        item_key,
        map(list(signal), list(coalesce(term, 0)::DOUBLE)) AS returning_terms,
        map(list(signal), list(coalesce(session_term, 0)::DOUBLE)) AS session_terms,
        map(list(signal), list(coalesce(cold_term, 0)::DOUBLE)) AS cold_terms
    FROM cf_model.item_terms()
    GROUP BY item_key
)

SELECT
    input_pair.* EXCLUDE (is_cold, has_session, neighbor_score, neighbor_terms),
    CASE
        WHEN neighbor_score < 3e38 THEN neighbor_score
        WHEN is_cold THEN cold_score
        ELSE cf_work.choose_by_session(has_session, hot_score, session_score)
    END::FLOAT AS score,
    CASE
        WHEN neighbor_score < 3e38
            THEN map_concat(cf_work.choose_by_session(has_session, returning_terms, session_terms), neighbor_terms)
        WHEN hot_score IS NULL THEN NULL
        WHEN hot_score < 0 AND NOT cf_model.is_fitted() THEN map(['backfill'], [hot_score::DOUBLE])
        WHEN is_cold THEN coalesce(cold_terms, map())
        ELSE coalesce(cf_work.choose_by_session(has_session, returning_terms, session_terms), map())
    END AS signals
FROM query_table(pair_term_rows) AS input_pair
LEFT JOIN cf_model.item_scores USING (item_key)
LEFT JOIN item_term_maps USING (item_key);

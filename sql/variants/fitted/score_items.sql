-- One row per item, with the user-independent part of its score. `build` stores it as `item_scores`.
--
-- An item without neighbor contributions is scored by its item signals alone, so the backfill needs no separate
-- formula.
CREATE OR REPLACE MACRO cf_model.score_items() AS TABLE
WITH item_term_totals AS (
    SELECT
        item_key,
        sum(term ORDER BY signal) AS total,
        sum(session_term ORDER BY signal) AS session_total,
        sum(cold_term ORDER BY signal) AS cold_total
    FROM cf_model.item_terms()
    GROUP BY item_key
),

unranked_scores AS (
    SELECT
        item_key, item_id, tie_rank,
        coalesce(total, 0) AS item_term,
        coalesce(session_total, 0) AS session_item_term,
        CASE WHEN users > 0 THEN session_item_term END::FLOAT AS session_score,
        CASE WHEN users > 0 THEN item_term END::FLOAT AS hot_score,
        CASE WHEN users > 0 THEN coalesce(cold_total, 0) END::FLOAT AS cold_score
    FROM cf_model.item_ranks
    LEFT JOIN item_term_totals USING (item_key)
)

SELECT
    item_key, item_id, tie_rank, item_term,
    hot_score,
    CASE
        WHEN hot_score IS NOT NULL THEN row_number() OVER (ORDER BY hot_score DESC, tie_rank)
    END::INTEGER AS hot_position,
    cold_score,
    CASE
        WHEN cold_score IS NOT NULL THEN row_number() OVER (ORDER BY cold_score DESC, tie_rank)
    END::INTEGER AS cold_position,
    1::DOUBLE AS boost_factor,
    session_item_term AS session_term,
    session_score,
    CASE
        WHEN session_score IS NOT NULL THEN row_number() OVER (ORDER BY session_score DESC, tie_rank)
    END::INTEGER AS session_position
FROM unranked_scores;

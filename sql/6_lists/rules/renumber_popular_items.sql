-- One row per row of `score_rows`, a subset of `item_scores`, with its positions renumbered consecutively from 1.
CREATE OR REPLACE MACRO cf_work.renumber_popular_items(score_rows) AS TABLE
SELECT * REPLACE (
    CASE
        WHEN hot_position > 0 THEN row_number() OVER (ORDER BY hot_score DESC NULLS LAST, tie_rank)
    END::INTEGER AS hot_position,
    CASE
        WHEN cold_position > 0 THEN row_number() OVER (ORDER BY cold_score DESC NULLS LAST, tie_rank)
    END::INTEGER AS cold_position,
    CASE
        WHEN session_position > 0 THEN row_number() OVER (ORDER BY session_score DESC NULLS LAST, tie_rank)
    END::INTEGER AS session_position
)
FROM query_table(score_rows);

-- One row per item, with the user-independent part of its score. `build` stores it as `item_scores`.
--
-- `item_term` is --hot-weight times the normalized popularity, and is added to the neighbor contributions. `hot_score`
-- is the score of an item without contributions: `item_term` if that is positive, and otherwise the negated popularity
-- rank, so that backfill items follow all scored items. The `cold_` columns apply to users without a history,
-- and the `session_` columns to those with an open session. `boost_factor` is 1 unless --boost changes it.
CREATE OR REPLACE MACRO cf_model.score_items() AS TABLE
SELECT
    item_key, item_id, tie_rank,
    cf_model.hot_weight() * heat AS item_term,
    CASE
        WHEN item_term::FLOAT >= cf_work.min_evidence() THEN item_term
        WHEN cf_model.backfill() THEN -hot_rank
    END::FLOAT AS hot_score,
    CASE WHEN hot_score IS NOT NULL THEN hot_rank END AS hot_position,
    hot_score AS cold_score,
    hot_position AS cold_position,
    1::DOUBLE AS boost_factor,
    item_term AS session_term,
    hot_score AS session_score,
    hot_position AS session_position
FROM cf_model.item_ranks;

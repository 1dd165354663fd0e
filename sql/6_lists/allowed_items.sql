-- One row per item that passes --where, --match and --exclude, and was not removed from the catalog.
--
-- The columns are those of `item_scores`. They reflect --popularity-scale and --boost, and the positions are
-- renumbered among the allowed items.
CREATE OR REPLACE MACRO cf_model.allowed_items(condition, matches, excluded, boosts := map(), item_scale := 1) AS TABLE
WITH catalog AS (SELECT * FROM (SELECT item_id FROM cf_model.item_keys) LEFT JOIN items USING (item_id)),

filter_matches AS (
    SELECT * FROM query(
        'SELECT item_id, ' || cf_work.boost_product(boosts) || ' AS cf_factor'
        || ' FROM catalog WHERE (' || coalesce(condition, 'true') || chr(10) || ')'
        || cf_work.match_conditions(matches)
    )
),

-- A backfill score is computed from its unrounded term, so that it never exceeds the item's score with contributions.
scaled_item_scores AS NOT MATERIALIZED (
    SELECT * REPLACE (
        cf_work.scale_popularity(item_term, item_scale, TRUE) AS item_term,
        cf_work.scale_popularity(session_term, item_scale, TRUE) AS session_term,
        cf_work.scale_popularity(
            CASE WHEN hot_score = item_term::FLOAT THEN item_term ELSE hot_score END, item_scale, cf_model.is_fitted()
        )::FLOAT AS hot_score,
        cf_work.scale_popularity(
            CASE WHEN session_score = session_term::FLOAT THEN session_term ELSE session_score END,
            item_scale, cf_model.is_fitted()
        )::FLOAT AS session_score,
        cf_work.scale_popularity(cold_score, item_scale, cf_model.is_fitted())::FLOAT AS cold_score
    )
    FROM cf_model.item_scores
    WHERE CASE WHEN item_scale BETWEEN 0 AND 100 THEN TRUE ELSE error('popularity_scale must be between 0 and 100.') END
),

boosted_item_scores AS (
    SELECT
        stored_scores.* REPLACE (
            cf_work.boosted(hot_score, cf_factor, cf_model.is_fitted())::FLOAT AS hot_score,
            cf_work.boosted(cold_score, cf_factor, cf_model.is_fitted())::FLOAT AS cold_score,
            cf_work.boosted(session_score, cf_factor, cf_model.is_fitted())::FLOAT AS session_score,
            cf_factor AS boost_factor
        )
    FROM scaled_item_scores AS stored_scores
    INNER JOIN filter_matches USING (item_id)
    ANTI JOIN (SELECT unnest(cf_work.as_ids(excluded)::VARCHAR[]) AS item_id) AS excluded_ids USING (item_id)
    ANTI JOIN cf_work.removed_items() USING (item_id)
),

items_with_rules AS (SELECT * FROM cf_work.renumber_popular_items('boosted_item_scores')),

items_without_rules AS (SELECT * FROM cf_model.available_items())

SELECT * FROM query_table(CASE
    WHEN condition IS NULL AND cardinality(matches) + len(excluded) + cardinality(boosts) = 0 AND item_scale = 1
        THEN 'items_without_rules'
    ELSE 'items_with_rules'
END);

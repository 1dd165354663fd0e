-- One row per candidate, with its `selection_order` under --category-penalty.
--
-- `preceding_count` is the count of higher-ranked candidates in the same category, maximized over the item's categories. In a
-- plain model, repeats are pinned to the top of the list, and penalize only each other.
CREATE OR REPLACE MACRO cf_model.apply_category_penalty(candidate_rows, item_group_rows, penalty) AS TABLE
WITH flagged_candidates AS NOT MATERIALIZED (
    SELECT
        *,
        origin = 'repeat' AS is_repeat,
        is_repeat AND NOT cf_model.is_fitted() AS is_pinned,
        origin <> 'near' AND NOT is_pinned AS is_scored
    FROM query_table(candidate_rows)
),

category_positions AS (
    SELECT
        user_key, item_key,
        row_number() OVER (PARTITION BY user_key, is_pinned, group_key ORDER BY rank) - 1 AS preceding_count
    FROM flagged_candidates
    INNER JOIN (
        SELECT item_key, unnest(penalized_groups) AS group_key FROM query_table(item_group_rows)
    ) USING (item_key)
),

penalty_inputs AS (
    SELECT flagged_candidates.*, coalesce(max_preceding_count, 0) AS preceding_count, penalty::DOUBLE AS penalty_rate
    FROM flagged_candidates
    LEFT JOIN (
        SELECT user_key, item_key, max(preceding_count) AS max_preceding_count FROM category_positions GROUP BY ALL
    ) USING (user_key, item_key)
),

penalized_order AS (
    SELECT
        *,
        row_number() OVER (PARTITION BY user_key ORDER BY is_pinned DESC, tier, strength DESC, rank) AS selection_order
    FROM cf_model.penalized_scores('penalty_inputs')
),

unpenalized_order AS (
    SELECT *, CASE WHEN is_pinned THEN rank - (1::BIGINT << 31) ELSE rank END AS selection_order FROM flagged_candidates
)

SELECT * FROM query_table(CASE WHEN penalty > 0 THEN 'penalized_order' ELSE 'unpenalized_order' END);

-- One row per component of a user's score for an item. The contributions sum to the score.
--
-- An item that cannot be listed has a single row, with the reason and a NULL contribution.
CREATE OR REPLACE MACRO explain_score(
    for_user, for_item, item_filter := NULL, exclude_items := [], repeats := 0, match := map(), boost := map(), new := 0,
    popularity_scale := 1
) AS TABLE
WITH requested_user AS MATERIALIZED (SELECT * FROM cf_model.lookup_user(for_user)),

stored_pairs AS (
    SELECT * FROM cf_model.current_pairs(cf_model.require_capabilities('requested_user', ['lists'], for_user IS NULL))
),

requested_history AS MATERIALIZED (SELECT * FROM cf_model.history('stored_pairs')),

requested_item AS (SELECT item_key FROM cf_model.item_keys WHERE item_id = cf_work.as_id(for_item)),

-- This has one row if the item passes the list rules, and otherwise none.
allowed_item AS MATERIALIZED (
    SELECT * FROM cf_model.allowed_items(item_filter, match, exclude_items, boosts := boost, item_scale := popularity_scale)
    SEMI JOIN requested_item USING (item_key)
),

unlistable_seen_items AS (
    SELECT item_key FROM requested_history WHERE is_seen AND NOT (cf_model.is_fitted() AND repeats > 0 AND liked)
),

listable_pair AS MATERIALIZED (
    SELECT user_key, item_key FROM allowed_item ANTI JOIN unlistable_seen_items USING (item_key), requested_user
),

source_contributions AS MATERIALIZED (
    SELECT * FROM cf_model.scaled_contributions('requested_user', 'requested_history', 'listable_pair')
),

contributed_pair AS (SELECT DISTINCT user_key, item_key FROM source_contributions),

regular_components AS (
    SELECT
        CASE
            WHEN cf_model.by() = 'user' THEN 'similar user'
            WHEN source_id = cf_work.as_id(for_item) THEN 'own events'
            ELSE 'liked item'
        END AS reason,
        signal, source_id, source_title AS title, similarity, support, contribution, tie_rank
    FROM source_contributions
    UNION ALL BY NAME
    SELECT 'expected rating' AS reason, 'neighbors' AS signal, user_offset + item_offset AS contribution
    FROM cf_model.with_offsets('contributed_pair')
    WHERE cf_model.scoring() IN ('centered', 'baseline')
    UNION ALL BY NAME
    SELECT reason, signal, contribution FROM cf_model.item_score_components('requested_history', popularity_scale)
    SEMI JOIN listable_pair USING (item_key)
    UNION ALL BY NAME
    SELECT 'repeat' AS reason, 'repeat' AS signal, repeat_count AS contribution
    FROM cf_model.repeat_candidates('requested_history', 'allowed_item')
    WHERE repeats > 0
),

text_contributions AS MATERIALIZED (
    SELECT * FROM cf_model.cold_start_contributions(
        cf_model.require_capabilities('requested_history', [CASE WHEN new > 0 THEN 'text' END], FALSE)
    )
    SEMI JOIN listable_pair USING (item_key)
    WHERE new > 0
),

-- Each text contribution is scored separately, by treating its source item as a user.
isolated_text_contributions AS (
    SELECT source_key AS user_key, item_key, edge_weight, user_items FROM text_contributions
),

-- Under --new, a cold-start item with text contributions has the score that it gets in a cold-start position.
score_components AS MATERIALIZED (
    SELECT * FROM regular_components WHERE NOT EXISTS (SELECT 1 FROM text_contributions)
    UNION ALL BY NAME
    SELECT
        'like by text' AS reason, 'new' AS signal, member_id AS source_id, title, similarity,
        score AS contribution, tie_rank
    FROM text_contributions
    INNER JOIN cf_work.cold_start_scores('isolated_text_contributions') AS isolated ON source_key = isolated.user_key
    INNER JOIN cf_model.members() ON source_key = member_key
    LEFT JOIN items ON member_id = items.item_id
),

-- In a fitted model, an item whose terms are all 0 is still listed, so it can have a boost and no other component.
boost_component AS (
    SELECT
        'boost' AS reason, 'boost' AS signal,
        cf_work.boosted(total, boost_factor, cf_model.is_fitted() AND NOT EXISTS (SELECT 1 FROM text_contributions))
        - total AS contribution
    FROM allowed_item, (
        SELECT coalesce(sum(contribution), 0) AS total, count(*) AS component_count FROM score_components
    )
    WHERE boost_factor <> 1
        AND (
            component_count > 0
            OR (cf_model.is_fitted() AND hot_position > 0 AND item_key IN (SELECT item_key FROM listable_pair))
        )
),

missing_score_reason AS (
    SELECT CASE
        WHEN cf_work.as_id(for_item) IN (SELECT item_id FROM cf_work.removed_items()) THEN 'removed from catalog'
        WHEN EXISTS (SELECT 1 FROM unlistable_seen_items SEMI JOIN requested_item USING (item_key)) THEN 'seen'
        WHEN EXISTS (
            SELECT 1 FROM cf_work.events(after_load := cf_model.last_load_id())
            WHERE user_id = cf_work.as_id(for_user) AND item_id = cf_work.as_id(for_item)
                AND NOT EXISTS (SELECT 1 FROM requested_item)
        ) THEN 'seen'
        WHEN EXISTS (SELECT 1 FROM requested_item ANTI JOIN allowed_item USING (item_key)) THEN 'ruled out'
        ELSE 'no evidence'
    END AS reason
    WHERE NOT EXISTS (SELECT 1 FROM score_components) AND NOT EXISTS (SELECT 1 FROM boost_component)
)

SELECT
    reason,
    CASE cf_model.by() WHEN 'item' THEN source_id END AS item_id,
    CASE cf_model.by() WHEN 'user' THEN source_id END AS user_id,
    title, similarity, support, contribution, signal
FROM (
    SELECT * FROM score_components
    UNION ALL BY NAME
    SELECT * FROM boost_component
    UNION ALL BY NAME
    SELECT * FROM missing_score_reason
)
ORDER BY (sum(contribution) OVER (PARTITION BY signal))::FLOAT DESC, signal, contribution::FLOAT DESC, tie_rank;

COMMENT ON MACRO TABLE explain_score IS
'The components of a user''s score for an item, ordered by signal and then by history item. The contributions sum to
the score. An item without a score has one row, whose reason is removed from catalog, seen, ruled out or no evidence.
Example: FROM explain_score(42, 50)';

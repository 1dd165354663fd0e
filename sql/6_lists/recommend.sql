-- One row per item of a user's top-N list. A user without events, or NULL, gets the list for a new user.
CREATE OR REPLACE MACRO recommend(
    for_user, n := 10, item_filter := NULL, exclude_items := [], max_per := map(), category_penalty := 0, repeats := 0,
    visit := [], match := map(), skip := 0, boost := map(), new := 0, popularity_scale := 1
) AS TABLE
WITH requested_user AS MATERIALIZED (SELECT * FROM cf_model.lookup_user(for_user)),

-- A NULL user is valid. Naming the parameter defers the check, so that a macro can call this one before the first build.
stored_pairs AS (
    SELECT * FROM cf_model.current_pairs(
        cf_model.require_capabilities('requested_user', ['lists'], for_user IS NULL AND FALSE)
    )
),

pairs_with_session AS (
    SELECT * FROM cf_model.with_session(
        cf_model.require_capabilities('requested_user', [CASE WHEN len(visit) > 0 THEN 'item' END], FALSE),
        'stored_pairs', cf_work.as_ids(visit)
    )
),

requested_history AS MATERIALIZED (
    SELECT * FROM cf_model.history(CASE WHEN len(visit) > 0 THEN 'pairs_with_session' ELSE 'stored_pairs' END)
),

-- The items in a known user's cart are not recommended as repeats.
allowed_outside_cart AS (
    SELECT * FROM cf_model.allowed_items(item_filter, match, exclude_items, boosts := boost, item_scale := popularity_scale)
    ANTI JOIN (SELECT unnest(cf_work.as_ids(visit)::VARCHAR[]) AS item_id) AS cart_ids USING (item_id)
),

allowed_scores AS NOT MATERIALIZED (
    SELECT * FROM cf_model.allowed_items(item_filter, match, exclude_items, boosts := boost, item_scale := popularity_scale)
),

-- The LIMIT gives the planner a low cardinality estimate, so it looks up the ids and titles of only these rows.
list_page AS (
    SELECT * FROM cf_model.recommendation_lists(
        'requested_user', 'requested_history',
        CASE WHEN repeats > 0 AND for_user::VARCHAR <> '' THEN 'allowed_outside_cart' ELSE 'allowed_scores' END,
        skip + n, max_per, category_penalty, repeats, cold_start_quota := new, page_length := n
    )
    WHERE rank > skip
    ORDER BY rank LIMIT greatest(n, 0)
)

SELECT rank, item_id, title, score, origin
FROM list_page
INNER JOIN cf_model.item_keys USING (item_key)
LEFT JOIN items USING (item_id)
ORDER BY rank;

COMMENT ON MACRO TABLE recommend IS
'A user''s top n items: rank, item_id, title, score, origin. visit appends the items of the current session or cart,
oldest first, to the user''s history. A NULL user gets the list for a new user.
Example: FROM recommend(42, n := 5)';

-- One row per item of the top-N list for an anonymous session, which is scored as a user without stored events.
CREATE OR REPLACE MACRO recommend_for_items(
    visited_items, n := 10, item_filter := NULL, exclude_items := [], max_per := map(), category_penalty := 0,
    repeats := 0, match := map(), skip := 0, boost := map(), new := 0, popularity_scale := 1
) AS TABLE
SELECT * FROM main.recommend(
    cf_model.require_capabilities('', ['item'], visited_items IS NULL),
    n := n, item_filter := item_filter, exclude_items := exclude_items,
    max_per := max_per, category_penalty := category_penalty, repeats := repeats, visit := visited_items,
    match := match, skip := skip, boost := boost, new := new, popularity_scale := popularity_scale
);

COMMENT ON MACRO TABLE recommend_for_items IS
'The top n items for an anonymous session, whose items are given oldest first: rank, item_id, title, score, origin.
Example: FROM recommend_for_items([50, 1])';

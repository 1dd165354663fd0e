-- One row per nearest neighbor of the item `to_item`, under the list rules.
CREATE OR REPLACE MACRO similar_items(
    to_item, n := 10, item_filter := NULL, exclude_items := [], max_per := map(), category_penalty := 0,
    match := map(), skip := 0, boost := map(), new := 0
) AS TABLE
WITH query_item_neighbors AS (
    SELECT * FROM cf_model.ranked_neighbors('item') WHERE query_id = cf_work.as_id(to_item) AND similarity > 0
),

query_item_text_neighbors AS (SELECT * FROM cf_model.ranked_text_neighbors() WHERE query_id = cf_work.as_id(to_item)),

allowed_scores AS (
    SELECT * FROM cf_model.allowed_items(
        nullif(item_filter::VARCHAR, cf_work.source_condition(item_filter)), match, exclude_items, boosts := boost
    )
)

SELECT rank, neighbor_id AS item_id, title, similarity, support
FROM cf_model.neighbor_lists(
    cf_model.require_capabilities('query_item_neighbors', ['item'], to_item IS NULL),
    'query_item_text_neighbors', 'allowed_scores', skip + n, max_per, category_penalty, new, n,
    cf_work.source_condition(item_filter)
)
LEFT JOIN items ON neighbor_id = items.item_id
WHERE rank > skip
ORDER BY rank;

COMMENT ON MACRO TABLE similar_items IS
'An item''s nearest neighbors: rank, item_id, title, similarity, support. A neighbor from text similarity has a support
of 0. In item_filter, source.COLUMN is a column of to_item.
Example: FROM similar_items(50)';

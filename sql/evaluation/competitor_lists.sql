-- One row per requested user and item of a competitor's top-N list, from its `ranked_rows`: user_id, rank, item_id.
--
-- The competitor follows the same filters as the model. Items that are not allowed are removed, and so are the user's
-- seen items unless `allow_seen` is true. The remaining items move up.
CREATE OR REPLACE MACRO cf_work.competitor_lists(
    ranked_rows, requested_rows, allowed_rows, list_length, allow_seen
) AS TABLE
WITH seen_competitor_items AS (
    SELECT user_key, item_key FROM cf_model.histories(requested_rows) WHERE is_seen AND NOT allow_seen
),

-- An item of a cart or of the catalog may be unknown to the build. No list of the model contains such an item.
eligible_competitor_rows AS (
    SELECT user_id, item_id, rank AS original_rank
    FROM query_table(ranked_rows)
    INNER JOIN query_table(requested_rows) USING (user_id)
    INNER JOIN query_table(allowed_rows) USING (item_id)
    ANTI JOIN seen_competitor_items USING (user_key, item_key)
)

SELECT user_id, row_number() OVER (PARTITION BY user_id ORDER BY original_rank) AS rank, item_id, 'cf' AS origin
FROM eligible_competitor_rows
QUALIFY rank <= list_length;

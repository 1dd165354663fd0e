-- One row per incoming rating whose source leaves its user, item and time with the rating that they had before.
-- An equal stored rating is not enough: after 2 and then 5, another 2 is a change.
-- `incoming_table` has the columns of `ratings`, a `source_index` from 0, and a `row_id` in load order.
CREATE OR REPLACE MACRO cf_work.unchanged_ratings(incoming_table) AS TABLE
WITH all_ratings AS (
    SELECT user_id, item_id, rating, rated_at, source_index, row_id
    FROM query_table(incoming_table)
    UNION ALL
    SELECT stored.user_id, stored.item_id, stored.rating, stored.rated_at, -1 AS source_index, stored.rowid AS row_id
    FROM main.ratings AS stored
    SEMI JOIN query_table(incoming_table) USING (user_id, item_id)
),

last_ratings AS (
    SELECT user_id, item_id, rated_at, source_index, arg_max(rating, row_id) AS rating
    FROM all_ratings
    WHERE rated_at IS NOT NULL
    GROUP BY ALL
    UNION ALL
    -- A rating without a time is current only until any other rating of the pair is loaded.
    SELECT
        user_id,
        item_id,
        NULL AS rated_at,
        source_index,
        arg_max_null(if(all_ratings.rated_at IS NULL, all_ratings.rating, NULL), row_id) AS rating
    FROM all_ratings
    GROUP BY user_id, item_id, source_index
),

unchanged AS (
    SELECT user_id, item_id, rated_at, source_index
    FROM last_ratings
    QUALIFY rating = lag(rating) OVER (PARTITION BY user_id, item_id, rated_at ORDER BY source_index)
)

SELECT incoming.row_id
FROM query_table(incoming_table) AS incoming
SEMI JOIN unchanged
    ON (
        incoming.user_id = unchanged.user_id AND incoming.item_id = unchanged.item_id
        AND incoming.source_index = unchanged.source_index AND incoming.rated_at IS NOT DISTINCT FROM unchanged.rated_at
    );

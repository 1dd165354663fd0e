-- One row per requested user and popular item that may be needed to fill their list. This is the backfill.
--
-- A list of `list_length` items needs at most that many popular items, plus one for each item in the user's history.
CREATE OR REPLACE MACRO cf_model.popular_candidates(requested_rows, history_rows, allowed_rows, list_length) AS TABLE
WITH backfill_positions AS (
    SELECT
        user_key,
        unnest(range(1, least(list_length + count(item_key), cf_model.item_count()) + 1))::INTEGER AS backfill_position
    FROM query_table(requested_rows)
    LEFT JOIN query_table(history_rows) USING (user_key)
    GROUP BY user_key
)

SELECT user_key, item_key, hot_score
FROM backfill_positions
INNER JOIN query_table(allowed_rows) ON backfill_position = hot_position;

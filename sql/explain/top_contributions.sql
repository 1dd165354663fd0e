-- One row per row of `list_rows`, with the history item or similar user (`source_key`) that contributes most to its
-- score. `source_key` is NULL for an item without contributions, and `has_session` is from session_users.
CREATE OR REPLACE MACRO cf_model.top_contributions(requested_rows, history_rows, list_rows) AS TABLE
WITH totals_by_source AS (
    SELECT user_key, item_key, source_key, tie_rank, sum(contribution)::FLOAT AS source_total
    FROM cf_model.scaled_contributions(requested_rows, history_rows, list_rows)
    GROUP BY user_key, item_key, source_key, tie_rank
),

top_source_keys AS (
    SELECT user_key, item_key, arg_max(source_key, (source_total, -tie_rank)) AS source_key
    FROM totals_by_source
    GROUP BY user_key, item_key
)

SELECT * FROM query_table(list_rows)
LEFT JOIN top_source_keys USING (user_key, item_key)
LEFT JOIN cf_model.session_users(history_rows) USING (user_key);

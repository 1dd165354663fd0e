-- One row per item of one user's stored pairs, or of a session or cart. `session_item_ids` is ordered oldest first.
--
-- Each session item counts as a click or a maximum rating, and replaces the user's earlier events with that item. It is
-- marked as seen, regardless of --target.
CREATE OR REPLACE MACRO cf_model.with_session(requested_rows, stored_pair_rows, session_item_ids) AS TABLE
WITH session_item_steps AS (
    SELECT
        unnest(session_item_ids::VARCHAR[]) AS item_id,
        generate_subscripts(session_item_ids::VARCHAR[], 1) AS step
),

session_item_pairs AS (
    SELECT
        user_key,
        -- An item that is unknown to the model still occupies a position in the history.
        coalesce(item_key, -max(step) - (1 << 30))::INTEGER AS item_key,
        cf_model.rating_high() AS rating, count(*)::DOUBLE AS weight, count(*)::INTEGER AS events,
        NULL::TIMESTAMP AS last_at, max(step) + (1::BIGINT << 42) AS arrival, 1 AS kinds
    FROM session_item_steps
    LEFT JOIN cf_model.item_keys USING (item_id)
    CROSS JOIN (SELECT user_key FROM query_table(requested_rows))
    GROUP BY user_key, item_id, item_key
)

SELECT * FROM query_table(stored_pair_rows) ANTI JOIN session_item_pairs USING (item_key)
UNION ALL
SELECT * FROM session_item_pairs;

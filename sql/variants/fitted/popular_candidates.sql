-- One row per requested user and popular item that may be needed to fill their list. This is the backfill.
--
-- Each set of weights has its own order. A user is cold if none of their positive items is known to the model.
CREATE OR REPLACE MACRO cf_model.popular_candidates(requested_rows, history_rows, allowed_rows, list_length) AS TABLE
WITH backfill_lengths AS (
    SELECT
        user_key,
        least(list_length + count(item_key), cf_model.item_count()) AS backfill_length,
        CASE
            WHEN count(*) FILTER (WHERE liked AND item_key >= 0) = 0 THEN 0
            WHEN count(*) FILTER (WHERE liked AND in_session = 1) > 0 THEN 1
            ELSE 2
        END AS weight_set
    FROM query_table(requested_rows)
    LEFT JOIN query_table(history_rows) USING (user_key)
    GROUP BY user_key
),

backfill_positions AS (
    SELECT user_key, weight_set, unnest(range(1, backfill_length + 1))::INTEGER AS backfill_position FROM backfill_lengths
),

backfill_orders AS (
    SELECT
        item_key,
        unnest([0, 1, 2]) AS weight_set,
        unnest([cold_position, session_position, hot_position]) AS backfill_position,
        unnest([cold_score, session_score, hot_score]) AS backfill_score
    FROM query_table(allowed_rows)
    WHERE least(cold_position, session_position, hot_position) <= (SELECT max(backfill_length) FROM backfill_lengths)
)

SELECT user_key, item_key, backfill_score AS hot_score
FROM backfill_positions
INNER JOIN backfill_orders USING (weight_set, backfill_position);

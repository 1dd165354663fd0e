-- One row per requested user and item of the baseline for --target: the items with which the user has interacted
-- without the target event.
--
-- Rarer event types come first, so a cart event precedes a view. Popular items fill the rest of the list.
CREATE OR REPLACE MACRO cf_work.interest_lists(requested_rows, allowed_rows, popular_list_rows, list_length) AS TABLE
WITH unconverted_items AS (
    SELECT
        user_id, item_id, 'repeat' AS origin,
        row_number() OVER (PARTITION BY user_id ORDER BY kinds DESC, events DESC, steps_back)
        - (1::BIGINT << 31) AS sort_key
    FROM cf_model.histories(requested_rows)
    INNER JOIN query_table(requested_rows) USING (user_key)
    INNER JOIN query_table(allowed_rows) USING (item_key)
    WHERE NOT is_seen
),

interest_candidates AS (
    SELECT * FROM unconverted_items
    UNION ALL
    SELECT user_id, item_id, origin, rank FROM query_table(popular_list_rows)
    ANTI JOIN unconverted_items USING (user_id, item_id)
)

SELECT user_id, row_number() OVER (PARTITION BY user_id ORDER BY sort_key) AS rank, item_id, origin
FROM interest_candidates
QUALIFY rank <= list_length;

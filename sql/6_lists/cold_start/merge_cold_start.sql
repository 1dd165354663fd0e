-- One row per user and item of a list under --new.
--
-- The last `cold_start_quota` positions of the first page go to the best cold-start candidates that are not already listed
-- above them and that exceed no group cap. The regular list continues after them.
CREATE OR REPLACE MACRO cf_model.merge_cold_start(
    regular_rows, cold_start_rows, caps, cold_start_quota, page_length, list_length
) AS TABLE
WITH regular_list_items AS MATERIALIZED (
    SELECT * EXCLUDE (rank), rank AS merge_position FROM query_table(regular_rows)
),

regular_list_head AS (SELECT * FROM regular_list_items WHERE merge_position <= page_length - cold_start_quota),

first_page_candidates AS MATERIALIZED (
    SELECT * FROM regular_list_head
    UNION ALL BY NAME
    SELECT * EXCLUDE (rank), page_length + rank AS merge_position FROM query_table(cold_start_rows)
    ANTI JOIN regular_list_head USING (user_key, item_key)
    WHERE rank <= cf_work.cold_start_depth(page_length)
),

first_page_items AS MATERIALIZED (
    SELECT * EXCLUDE (rank) FROM cf_model.filter_by_caps('first_page_candidates', caps, page_length)
    QUALIFY
        merge_position <= page_length
        OR row_number() OVER (PARTITION BY user_key, merge_position > page_length ORDER BY merge_position) <= cold_start_quota
),

merged_list_items AS MATERIALIZED (
    SELECT * FROM first_page_items
    UNION ALL BY NAME
    SELECT * REPLACE (merge_position + (1::BIGINT << 32) AS merge_position) FROM regular_list_items
    ANTI JOIN first_page_items USING (user_key, item_key)
)

SELECT * EXCLUDE (merge_position) FROM cf_model.filter_by_caps('merged_list_items', caps, list_length);

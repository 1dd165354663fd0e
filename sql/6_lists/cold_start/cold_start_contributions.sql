-- One row per user, cold-start item and history item (`source_key`) that has it as a text neighbor.
CREATE OR REPLACE MACRO cf_model.cold_start_contributions(history_rows) AS TABLE
WITH text_source_items AS (
    SELECT user_key, item_key AS source_key, user_items FROM query_table(history_rows) WHERE liked
)

SELECT user_key, item_key, source_key, similarity, edge_weight, user_items
FROM text_source_items
INNER JOIN cf_model.cold_start_edges() USING (source_key);

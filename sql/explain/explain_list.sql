-- One row per row of `list_rows`, the result of `recommend` for one user or session, with the column `why` added.
CREATE OR REPLACE MACRO cf_model.explain_list(list_rows, requested_user_id, session_item_ids, boost_rules, item_scale) AS TABLE
WITH explained_user AS MATERIALIZED (SELECT * FROM cf_model.lookup_user(requested_user_id)),

explained_user_pairs AS (SELECT * FROM cf_model.current_pairs('explained_user')),

pairs_with_session AS (
    SELECT * FROM cf_model.with_session('explained_user', 'explained_user_pairs', session_item_ids)
),

explained_history AS MATERIALIZED (SELECT * FROM cf_model.history('pairs_with_session')),

keyed_list_items AS MATERIALIZED (
    SELECT * FROM query_table(list_rows) INNER JOIN cf_model.item_keys USING (item_id), explained_user
),

items_with_top_source AS (
    SELECT * FROM cf_model.top_contributions('explained_user', 'explained_history', 'keyed_list_items')
)

SELECT rank, item_id, title, score, origin, why
FROM cf_model.with_reasons('items_with_top_source', boost_rules, item_scale)
ORDER BY rank;

-- One row per distinct `user_id` of `id_rows`, with its key. Users who are unknown to the build get new keys.
CREATE OR REPLACE MACRO cf_model.key_users(id_rows) AS TABLE
WITH ids_without_keys AS (
    SELECT user_id AS id, 0 AS events FROM query_table(id_rows) ANTI JOIN cf_model.user_keys USING (user_id)
)

SELECT user_key, user_id FROM cf_model.user_keys SEMI JOIN query_table(id_rows) USING (user_id)
UNION ALL
SELECT (id_key + (SELECT count(*) FROM cf_model.user_keys))::INTEGER, id FROM cf_work.number_ids('ids_without_keys');

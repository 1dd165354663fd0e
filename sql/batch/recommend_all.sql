-- One row per user and item of their top-N list, for many users at once.
--
-- The CTE names start with cf_, so that they cannot shadow the table that `for_users` names.
CREATE OR REPLACE MACRO recommend_all(
    for_users := NULL, n := 10, item_filter := NULL, exclude_items := [], max_per := map(), category_penalty := 0,
    repeats := 0, match := map(), skip := 0, boost := map(), new := 0, with_why := FALSE, popularity_scale := 1
) AS TABLE
WITH cf_literal_ids AS (SELECT unnest([for_users], recursive := TRUE) AS user_id),

cf_input_ids AS (
    SELECT cf_work.as_id(users.user_id) AS user_id
    FROM query_table(
        coalesce(CASE WHEN typeof(for_users) = 'VARCHAR' THEN for_users::VARCHAR END, 'cf_literal_ids')
    ) AS users
    WHERE users.user_id IS NOT NULL
),

cf_input_users AS (SELECT * FROM cf_model.key_users('cf_input_ids')),

cf_all_users AS (SELECT * FROM cf_model.all_users()),

cf_requested_users AS MATERIALIZED (
    SELECT * FROM query_table(cf_model.require_capabilities(
        CASE WHEN for_users IS NULL THEN 'cf_all_users' ELSE 'cf_input_users' END, ['lists'], FALSE
    ))
),

cf_histories AS MATERIALIZED (SELECT * FROM cf_model.histories('cf_requested_users')),

cf_allowed_scores AS (
    SELECT * FROM cf_model.allowed_items(item_filter, match, exclude_items, boosts := boost, item_scale := popularity_scale)
),

cf_list_items AS (
    SELECT * FROM cf_model.recommendation_lists(
        'cf_requested_users', 'cf_histories', 'cf_allowed_scores', skip + n, max_per, category_penalty, repeats,
        cold_start_quota := new, page_length := n
    )
    WHERE rank > skip
),

cf_top_sources AS (SELECT * FROM cf_model.top_contributions('cf_requested_users', 'cf_histories', 'cf_list_items')),

cf_explained_items AS (SELECT * FROM cf_model.with_reasons('cf_top_sources', boost, popularity_scale))

SELECT user_id, rank, item_id, list_item.* EXCLUDE (user_key, rank, item_key)
FROM query_table(CASE WHEN with_why THEN 'cf_explained_items' ELSE 'cf_list_items' END) AS list_item
INNER JOIN cf_requested_users USING (user_key)
INNER JOIN cf_model.item_keys USING (item_key)
ORDER BY user_key, rank;

COMMENT ON MACRO TABLE recommend_all IS
'The top n items of all users, of a list of user ids, or of the users in a named table: user_id, rank, item_id, score,
origin. with_why adds the column why, with the reason for each item.
Example: FROM recommend_all([7, 42], n := 50)';

-- One row, with the previous model's hit rate on a sample of up to 200 users with new events. `hits` counts the users
-- who interacted with a listed item on their first new day.
--
-- To limit the cost, each list is computed from the user's latest 20 events at the build. It has 10 items, or 5% of a
-- small catalog, so that hits by chance are rare.
CREATE OR REPLACE MACRO cf_model.previous_hit_rate(new_rows) AS TABLE
WITH hit_rate_users AS MATERIALIZED (
    SELECT user_key, min(happened_at::DATE) AS first_day
    FROM query_table(new_rows)
    WHERE coalesce(weight, 1) > 0 AND cf_model.neighborhood() <> 'rated'
    GROUP BY user_key
    ORDER BY hash(user_key, first_day)
    LIMIT 200
),

latest_built_events AS (
    SELECT * FROM cf_model.built_events
    SEMI JOIN hit_rate_users USING (user_key)
    QUALIFY row_number() OVER (PARTITION BY user_key ORDER BY happened_at DESC NULLS FIRST, arrival DESC) <= 20
),

latest_built_pairs AS (SELECT * FROM cf_model.merge_events('latest_built_events')),

previous_histories AS MATERIALIZED (SELECT * FROM cf_model.history('latest_built_pairs')),

previous_lists AS (
    SELECT * FROM cf_model.recommendation_lists(
        'hit_rate_users', 'previous_histories', 'cf_model.item_scores',
        least(10, 1 + cf_model.item_count() // 20), map(), 0, 0
    )
)

SELECT count(DISTINCT user_key) AS hits, (SELECT count(*) FROM hit_rate_users) AS users
FROM query_table(new_rows)
INNER JOIN hit_rate_users USING (user_key)
SEMI JOIN previous_lists USING (user_key, item_key)
WHERE coalesce(weight, 1) > 0 AND happened_at::DATE IS NOT DISTINCT FROM first_day;

-- One row per item, with its popularity. `build` stores it as `item_ranks`.
--
-- `tie_rank` breaks every tie: the more popular item comes first, and then the lower id. `hot_count` is the popularity
-- under --hot-by and --hot-window, and `hot_rank` orders the items with a positive interaction by it. `heat` is the
-- normalized popularity: `hot_count` divided by its maximum.
CREATE OR REPLACE MACRO cf_model.rank_items() AS TABLE
WITH all_time_counts AS (
    SELECT item_key, count(*) AS users, sum(events) AS events FROM cf_model.training_interactions() GROUP BY item_key
),

window_pairs AS (
    SELECT * FROM cf_model.pairs_between(
        'cf_model.built_events', cf_model.now() - cf_model.hot_window(), cf_model.now(), FALSE
    )
),

window_counts AS (
    SELECT item_key, count(*) AS users, sum(events) AS events
    FROM cf_model.with_interaction_values('window_pairs')
    WHERE liked
    GROUP BY item_key
),

item_popularity AS (
    SELECT
        item_key, item_id, coalesce(all_time_counts.users, 0) AS users,
        coalesce(
            CASE cf_model.hot_by() WHEN 'users' THEN popularity.users ELSE popularity.events END, 0
        )::BIGINT AS hot_count
    FROM cf_model.item_keys
    LEFT JOIN all_time_counts USING (item_key)
    LEFT JOIN query_table(CASE WHEN cf_model.hot_window() IS NULL THEN 'all_time_counts' ELSE 'window_counts' END)
        AS popularity USING (item_key)
)

SELECT
    item_key, item_id, users,
    row_number() OVER (ORDER BY users DESC, item_key)::INTEGER AS tie_rank,
    hot_count,
    CASE
        WHEN users = 0 AND hot_count = 0 THEN NULL
        WHEN cf_model.hot_window() IS NULL AND cf_model.hot_by() = 'users' THEN tie_rank
        ELSE row_number() OVER (ORDER BY hot_count DESC, users DESC, item_key)
    END::INTEGER AS hot_rank,
    hot_count / (SELECT greatest(max(hot_count), 1) FROM item_popularity) AS heat
FROM item_popularity;

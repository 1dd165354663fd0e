-- One row per cold-start item, which is an item with events from fewer than 5 users. `build` stores it as
-- `cold_start_items`.
--
-- `cold_start_prior` multiplies the item's contributions. It is 1 for an item without events. For any other item it
-- starts at 0.1 and grows with recent positive interactions, because most items with few events are old and unpopular.
CREATE OR REPLACE MACRO cf_model.find_cold_start_items() AS TABLE
WITH rare_items AS (SELECT item_key FROM cf_model.item_ranks WHERE users < 5),

rare_item_user_counts AS (
    SELECT item_key, count(*) AS users
    FROM cf_model.built_pairs()
    SEMI JOIN rare_items USING (item_key)
    GROUP BY item_key
),

rare_item_interactions AS (
    SELECT
        item_key AS item_id, 1 AS users, epoch(cf_model.now()) - epoch(last_at) AS age,
        nullif(cf_model.trend_half_life(), 0) AS half_life
    FROM cf_model.training_interactions()
    SEMI JOIN rare_items USING (item_key)
    WHERE last_at <= cf_model.now()
)

SELECT item_key, CASE WHEN users IS NULL THEN 1 ELSE 0.1 + 4 * coalesce(strength, 0) END::DOUBLE AS cold_start_prior
FROM rare_items
LEFT JOIN rare_item_user_counts USING (item_key)
LEFT JOIN trend_signal('rare_item_interactions') ON item_key = item_id
WHERE coalesce(users, 0) < 5;

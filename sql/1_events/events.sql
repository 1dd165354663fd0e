-- One row per rating or click of a user, limited to those stored after the load `after_load` if that is not NULL.
--
-- A rating has no weight, and a click has no rating. `arrival` orders events that have the same timestamp, or none:
-- ratings precede clicks, and each table is in load order. Anonymous clicks are excluded, and count only in baskets.
CREATE OR REPLACE MACRO cf_work.events(after_load := NULL) AS TABLE
SELECT
    user_id, item_id, rating, NULL::VARCHAR AS event, NULL::DOUBLE AS weight,
    rated_at AS happened_at, rowid AS arrival, NULL::VARCHAR AS basket_id
FROM ratings
WHERE after_load IS NULL OR load_id > after_load
UNION ALL
SELECT
    user_id, item_id, NULL AS rating, event, coalesce(weight, 1) AS weight,
    clicked_at AS happened_at, rowid + (1::BIGINT << 39) AS arrival, basket_id
FROM clicks
WHERE user_id IS NOT NULL AND (after_load IS NULL OR load_id > after_load);

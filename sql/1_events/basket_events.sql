-- One row per click that has a basket, with the basket's user (`basket_user_id`), which is NULL for an anonymous
-- basket.
--
-- Some logs number each user's baskets from 1, so a basket is identified by `basket_id` and its user together. A user
-- may sign in during a session, so a click without a user is assigned to the only user who has that `basket_id`.
CREATE OR REPLACE MACRO cf_work.basket_events(up_to_load := NULL) AS TABLE
WITH single_user_baskets AS (
    SELECT basket_id, min(user_id) AS only_user_id
    FROM clicks
    WHERE basket_id IS NOT NULL AND (up_to_load IS NULL OR load_id <= up_to_load)
    GROUP BY basket_id
    HAVING min(user_id) = max(user_id)
)

SELECT
    basket_id, coalesce(user_id, only_user_id) AS basket_user_id, item_id,
    NULL::DOUBLE AS rating, event, coalesce(weight, 1) AS weight, clicked_at AS happened_at, clicks.rowid AS arrival
FROM clicks
LEFT JOIN single_user_baskets USING (basket_id)
WHERE basket_id IS NOT NULL AND (up_to_load IS NULL OR load_id <= up_to_load);

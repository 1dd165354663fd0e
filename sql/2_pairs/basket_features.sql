-- One row per basket and item in it with a positive interaction. Under --together basket, `build` stores it as
-- `features`.
--
-- A basket has the role of a user, so its events are merged, classified and limited by the same rules.
CREATE OR REPLACE MACRO cf_model.basket_features() AS TABLE
WITH windowed_events AS (
    SELECT * FROM cf_work.basket_events(up_to_load := cf_model.last_load_id())
    WHERE coalesce(happened_at > cf_model.now() - cf_model.train_window(), TRUE)
        AND coalesce(happened_at <= cf_model.as_of(), TRUE)
),

basket_keys AS (
    SELECT basket_id, basket_user_id, (row_number() OVER (ORDER BY min(arrival)) - 1)::INTEGER AS user_key
    FROM windowed_events
    GROUP BY basket_id, basket_user_id
),

keyed_basket_events AS (
    SELECT user_key, item_key, rating, event, weight, happened_at, arrival
    FROM windowed_events
    INNER JOIN basket_keys
        ON
            windowed_events.basket_id = basket_keys.basket_id
            AND windowed_events.basket_user_id IS NOT DISTINCT FROM basket_keys.basket_user_id
    INNER JOIN cf_model.item_keys USING (item_id)
),

limited_basket_pairs AS (
    SELECT * FROM cf_model.merge_events('keyed_basket_events')
    QUALIFY
        row_number() OVER (PARTITION BY user_key ORDER BY last_at DESC NULLS FIRST, arrival DESC)
        <= cf_model.max_user_items()
)

SELECT
    user_key AS feature_key, item_key, value::DOUBLE AS value,
    row_number() OVER (PARTITION BY user_key ORDER BY last_at NULLS LAST, arrival)::INTEGER AS step
FROM cf_model.with_interaction_values('limited_basket_pairs')
WHERE liked;

-- One row per item in a cart of partial_baskets, with the columns of `events`.
--
-- As in with_session, each item counts as one click without a timestamp. It has the type `target`, so it is seen.
CREATE OR REPLACE MACRO cf_work.cart_events(partial_basket_rows, target) AS TABLE
SELECT
    user_id, item_id, NULL::DOUBLE AS rating, target::VARCHAR AS event, 1::DOUBLE AS weight,
    NULL::TIMESTAMP AS happened_at, cart_step AS arrival, NULL::VARCHAR AS basket_id
FROM query_table(partial_basket_rows)
WHERE is_in_cart;

-- One row per relevant item of a held-out basket that has at least two. A seeded random half of the items, rounded up,
-- is the cart (`is_in_cart`), and the others are the ground truth.
--
-- The choice ignores the order of the lines, which in many logs is that of the catalog. `cart_step` preserves that
-- order within the cart. `pair_rows` is the result of holdout_pairs for `basket_event_rows`.
CREATE OR REPLACE MACRO cf_work.partial_baskets(basket_event_rows, pair_rows, split_seed) AS TABLE
WITH basket_lines AS (
    SELECT user_id, real_user_id, item_id, max((happened_at, arrival)) AS line_order
    FROM query_table(basket_event_rows)
    SEMI JOIN (SELECT * FROM query_table(pair_rows) WHERE is_relevant) USING (user_id, item_id)
    GROUP BY user_id, real_user_id, item_id
)

SELECT
    user_id, real_user_id, item_id, TRUE AS is_new,
    row_number() OVER (PARTITION BY user_id ORDER BY cf_work.seeded_uniform(user_id, item_id, split_seed), item_id)
    > count(*) OVER (PARTITION BY user_id) // 2 AS is_in_cart,
    row_number() OVER (ORDER BY line_order) AS cart_step
FROM basket_lines
QUALIFY count(*) OVER (PARTITION BY user_id) > 1;

-- One row per item pair, with a weighted count of the users who had both items in one step, such as an order.
--
-- Active users and popular candidates are down-weighted.
CREATE OR REPLACE MACRO basket_similarity() AS TABLE
SELECT
    item_id,
    neighbor_id,
    sum(pow(user_items, -0.5)) * pow(neighbor_users + 5, -0.5) AS similarity,
    count(*) AS support
FROM co_ratings
WHERE abs(neighbor_step - item_step) <= 0
GROUP BY item_id, neighbor_id, neighbor_users;

COMMENT ON MACRO TABLE basket_similarity IS
'The similarity measure of the signal basket: how often the two items have the same user and timestamp.
Defaults: doubt=0.1.
Table: k=50.';

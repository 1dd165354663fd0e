-- One row per item pair, with a weighted count of the users for whom the candidate follows the item within 10 steps.
--
-- A user's weight falls by 0.6 for each step between the items. Active users and popular candidates are down-weighted.
CREATE OR REPLACE MACRO forward_similarity() AS TABLE
SELECT
    item_id,
    neighbor_id,
    sum(pow(0.6, neighbor_step - item_step - 1) * pow(user_items, -0.25)) * pow(neighbor_users + 5, -0.3) AS similarity,
    count(*) AS support
FROM co_ratings
WHERE abs(neighbor_step - item_step) <= 10 AND neighbor_step > item_step
GROUP BY item_id, neighbor_id, neighbor_users;

COMMENT ON MACRO TABLE forward_similarity IS
'The similarity measure of the signal forward: how often, and how soon, the candidate follows the item.
Defaults: doubt=0.5.';

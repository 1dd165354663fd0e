-- One row per item pair, with a weighted count of the users for whom the candidate directly follows the item.
--
-- Active users and popular candidates are down-weighted.
CREATE OR REPLACE MACRO adjacent_similarity() AS TABLE
SELECT
    item_id,
    neighbor_id,
    sum(pow(user_items, -0.25)) * pow(neighbor_users + 5, -0.3) AS similarity,
    count(*) AS support
FROM co_ratings
WHERE abs(neighbor_step - item_step) <= 1 AND neighbor_step > item_step
GROUP BY item_id, neighbor_id, neighbor_users;

COMMENT ON MACRO TABLE adjacent_similarity IS
'The similarity measure of the signal adjacent: how often the candidate directly follows the item.
Defaults: doubt=0.5.';

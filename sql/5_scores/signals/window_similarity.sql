-- One row per item pair, with a weighted count of the users who had both items within 20 steps.
--
-- A user's weight falls by 0.8 for each step between the items, and by 0.6 if the candidate came first. Active users
-- and popular candidates are down-weighted.
CREATE OR REPLACE MACRO window_similarity() AS TABLE
SELECT
    item_id,
    neighbor_id,
    sum(
        CASE WHEN neighbor_step >= item_step THEN 1 ELSE 0.6 END
        * pow(0.8, abs(neighbor_step - item_step) - 1) * pow(user_items, -0.25)
    ) * pow(neighbor_users + 5, -0.3) AS similarity,
    count(*) AS support
FROM co_ratings
WHERE abs(neighbor_step - item_step) <= 20
GROUP BY item_id, neighbor_id, neighbor_users;

COMMENT ON MACRO TABLE window_similarity IS
'The similarity measure of the signal window: how often, and how closely, the two items occur in one history.
Defaults: doubt=0.5.';

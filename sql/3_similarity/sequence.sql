-- One row per item pair, with a weighted count of the transitions from the item to the candidate.
--
-- A step is an item's position in a user's history. A shared user has the weight 1 if the candidate directly follows
-- the item. The weight is multiplied by `decay` for each further step between them, and by `backward` if the candidate
-- came first. Items more than `reach` steps apart are ignored.
--
-- Dividing each weight by `ln(1 + user_items)` down-weights active users. Dividing the sum by the item's user count,
-- and by the candidate's user count to the power `beta`, down-weights popular items.
CREATE OR REPLACE MACRO sequence_similarity(reach := 5, decay := 0.5, backward := 0.3, beta := 0.2) AS TABLE
SELECT
    item_id,
    neighbor_id,
    sum(
        CASE WHEN neighbor_step >= item_step THEN 1 ELSE backward END
        * pow(decay, greatest(abs(neighbor_step - item_step) - 1, 0)) / ln(1 + user_items)
    ) / item_users * pow(neighbor_users, -beta) AS similarity,
    count(*) AS support
FROM co_ratings
WHERE abs(neighbor_step - item_step) <= reach
GROUP BY item_id, neighbor_id, item_users, neighbor_users;

COMMENT ON MACRO TABLE sequence_similarity IS
'How often, and how closely, the candidate follows the item in users'' histories.
Defaults: by=item.
Tune: reach=1..20, decay=0.1..1, backward=0..1, beta=0..0.8.';

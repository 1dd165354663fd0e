-- One row per item pair, with a time-decayed count of the transitions from the item to the candidate.
--
-- As in `sequence`, the two items must be within a few steps of each other, but each transition also decays with the
-- age of the candidate's interaction. Dividing by the candidate's recent user count down-weights popular candidates.
CREATE OR REPLACE MACRO next_similarity() AS TABLE
SELECT
    item_id,
    neighbor_id,
    sum(
        CASE WHEN neighbor_step >= item_step THEN 1 ELSE 0.3 END
        * pow(0.5, greatest(abs(neighbor_step - item_step) - 1, 0)) * neighbor_freshness / ln(1 + user_items)
    ) / pow(neighbor_fresh_users + 20, 0.75) AS similarity,
    count(*) AS support
FROM co_ratings
WHERE abs(neighbor_step - item_step) <= 5 AND neighbor_freshness > 0
GROUP BY item_id, neighbor_id, neighbor_fresh_users;

COMMENT ON MACRO TABLE next_similarity IS
'The similarity measure of the signal next: a time-decayed count of transitions from the item to the candidate.
Defaults: doubt=0.5.';

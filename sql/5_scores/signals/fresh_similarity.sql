-- One row per item pair, with the weighted fraction of the candidate's recent users who have ever had the item.
--
-- Only the candidate's interaction decays with time, so an old history item still has current neighbors. Active users
-- are down-weighted, and the smoothing constant 20 down-weights candidates with few recent users.
CREATE OR REPLACE MACRO fresh_similarity() AS TABLE
SELECT
    item_id,
    neighbor_id,
    sum(neighbor_freshness / sqrt(user_items)) / (neighbor_fresh_users + 20) AS similarity,
    count(*) AS support
FROM co_ratings
WHERE neighbor_freshness > 0
GROUP BY item_id, neighbor_id, neighbor_fresh_users;

COMMENT ON MACRO TABLE fresh_similarity IS
'The similarity measure of the signal fresh: the weighted fraction of the candidate''s recent users who have the item.';

-- One row per item pair, with the Jaccard index of the two sets of users: their intersection divided by their union.
--
-- The size of the union is the sum of the two user counts minus the shared users, who would otherwise count twice.
-- `shrink` is added to the denominator, which down-weights rare items.
CREATE OR REPLACE MACRO jaccard_similarity(shrink := 0) AS TABLE
SELECT
    item_id,
    neighbor_id,
    count(*) / (item_users + neighbor_users - count(*) + shrink) AS similarity,
    count(*) AS support
FROM co_ratings
GROUP BY item_id, neighbor_id, item_users, neighbor_users;

COMMENT ON MACRO TABLE jaccard_similarity IS
'The count of users who have both items divided by the count of users who have either.
Tune: shrink=0..200.';

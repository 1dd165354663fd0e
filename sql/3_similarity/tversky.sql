-- One row per item pair, with the Tversky index, which generalizes the Jaccard index.
--
-- In the denominator, the users who have only the item have the weight `alpha`, and those who have only the candidate
-- have the weight `beta`. `shrink` is added to it. Two weights of 1 give the Jaccard index, and two weights of 0.5 give
-- the Dice coefficient.
--
-- See Tversky, "Features of similarity", 1977.
CREATE OR REPLACE MACRO tversky_similarity(alpha := 1, beta := 0.5, shrink := 0) AS TABLE
SELECT
    item_id,
    neighbor_id,
    count(*)
    / (count(*) + alpha * (item_users - count(*)) + beta * (neighbor_users - count(*)) + shrink) AS similarity,
    count(*) AS support
FROM co_ratings
GROUP BY item_id, neighbor_id, item_users, neighbor_users;

COMMENT ON MACRO TABLE tversky_similarity IS
'The Jaccard index with the weight alpha for users who have only the item, and beta for those who have only the
candidate.
Tune: alpha=0..2, beta=0..2.';

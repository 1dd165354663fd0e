-- One row per item pair, with the conditional probability that a user of the item also has the candidate.
--
-- The count of shared users is divided by the item's user count plus `shrink`. In association rule mining, this is the
-- confidence. It favors popular candidates, because they are frequent among the users of any item.
CREATE OR REPLACE MACRO conditional_similarity(shrink := 0) AS TABLE
SELECT
    item_id,
    neighbor_id,
    count(*) / (item_users + shrink) AS similarity,
    count(*) AS support
FROM co_ratings
GROUP BY item_id, neighbor_id, item_users;

COMMENT ON MACRO TABLE conditional_similarity IS
'The fraction of the item''s users who also have the candidate.';

-- One row per item pair, with the normalized count of shared users. This is the simplest measure, so read it first.
--
-- `co_ratings` has one row for each user that two items share, so count(*) is the number of shared users. Popular items
-- share many users by chance, so the count is divided by the geometric mean of the two items' user counts. The result
-- is between 0 and 1, and equals the cosine for binary values.
CREATE OR REPLACE MACRO cooccurrence_similarity() AS TABLE
SELECT
    item_id,
    neighbor_id,
    count(*) / sqrt(item_users * neighbor_users) AS similarity,
    count(*) AS support
FROM co_ratings
GROUP BY item_id, neighbor_id, item_users, neighbor_users;

COMMENT ON MACRO TABLE cooccurrence_similarity IS
'The count of shared users divided by the geometric mean of the two items'' user counts.';

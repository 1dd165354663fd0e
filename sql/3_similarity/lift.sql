-- One row per item pair, with the lift: the count of shared users divided by its expected value under independence.
--
-- The expected value is the product of the two items' user counts divided by the total user count. Two rare items with
-- one shared user get the highest lift, so use this measure with --min-support.
CREATE OR REPLACE MACRO lift_similarity() AS TABLE
SELECT
    item_id,
    neighbor_id,
    count(*) * total_users / (item_users * neighbor_users) AS similarity,
    count(*) AS support
FROM co_ratings
GROUP BY item_id, neighbor_id, item_users, neighbor_users, total_users;

COMMENT ON MACRO TABLE lift_similarity IS
'The count of shared users divided by its expected value for independent items.';

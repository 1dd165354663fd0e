-- One row per item pair with at least two shared users, with `cooccurrence` weighted by the agreement of the ratings.
--
-- A shared user has the weight `1 - rating difference / tolerance`, which is 1 for equal ratings and negative for
-- ratings more than `tolerance` apart. The sum is divided by the geometric mean of the two items' user counts.
CREATE OR REPLACE MACRO rate_diff_similarity(tolerance := 3) AS TABLE
SELECT
    item_id,
    neighbor_id,
    sum(1 - abs(item_value - neighbor_value) / tolerance) / sqrt(item_users * neighbor_users) AS similarity,
    count(*) AS support
FROM co_ratings
GROUP BY item_id, neighbor_id, item_users, neighbor_users
HAVING count(*) > 1;

COMMENT ON MACRO TABLE rate_diff_similarity IS
'Co-occurrence weighted by the agreement of the two ratings. A pair requires two shared users.
Defaults: value=rating.';

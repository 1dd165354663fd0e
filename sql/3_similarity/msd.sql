-- One row per item pair, with a similarity from the mean squared difference (MSD) of the shared users' ratings.
--
-- The similarity is `1 / (1 + MSD)`. It is 1 if every shared user rated the two items equally, and approaches 0 as the
-- ratings diverge.
CREATE OR REPLACE MACRO msd_similarity() AS TABLE
SELECT
    item_id,
    neighbor_id,
    1 / (1 + sum(pow(item_value - neighbor_value, 2)) / count(*)) AS similarity,
    count(*) AS support
FROM co_ratings
GROUP BY item_id, neighbor_id;

COMMENT ON MACRO TABLE msd_similarity IS
'1 / (1 + the mean squared difference of the two items'' ratings).
Defaults: value=rating.';

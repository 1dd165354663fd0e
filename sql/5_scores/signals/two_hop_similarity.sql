-- One row per item pair, with the total weight of the two-edge paths from the item to the candidate in the table `window`.
--
-- This connects items that no user had together, which matters most in a sparse log.
CREATE OR REPLACE MACRO two_hop_similarity() AS TABLE
SELECT item_id, neighbor_id, sum(first_similarity * second_similarity) AS similarity, count(*) AS support
FROM neighbor_paths
GROUP BY item_id, neighbor_id;

COMMENT ON MACRO TABLE two_hop_similarity IS
'The similarity measure of the signals two_hop and two_hop_last: the table window multiplied by itself.
Table: paths=window.';

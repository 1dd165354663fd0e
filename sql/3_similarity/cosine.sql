-- One row per item pair, with the cosine similarity.
--
-- An item is a vector with one value per user. The cosine of two vectors is their dot product divided by the product of
-- their norms. Each norm covers all users of the item, not only the shared ones, so a single shared user does not give
-- a similarity of 1. `shrink` is added to the denominator, which down-weights rare items.
CREATE OR REPLACE MACRO cosine_similarity(shrink := 0) AS TABLE
SELECT
    item_id,
    neighbor_id,
    sum(item_value * neighbor_value) / (item_norm * neighbor_norm + shrink) AS similarity,
    count(*) AS support
FROM co_ratings
GROUP BY item_id, neighbor_id, item_norm, neighbor_norm;

COMMENT ON MACRO TABLE cosine_similarity IS
'The cosine of the two items'' vectors of interaction values.
Tune: shrink=0..200.';

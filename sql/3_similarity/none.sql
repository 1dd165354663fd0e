-- No rows. A model with this measure has no neighbors, so every list consists of popular items. `evaluate` uses it for
-- the baselines.
CREATE OR REPLACE MACRO none_similarity() AS TABLE
SELECT
    item_id,
    neighbor_id,
    0 AS similarity,
    count(*) AS support
FROM co_ratings
WHERE FALSE
GROUP BY item_id, neighbor_id;

COMMENT ON MACRO TABLE none_similarity IS
'No neighbors, so every list consists of popular items.';

-- One row per item pair, with a cosine that normalizes the two items differently.
--
-- The dot product is divided by the item's squared norm to the power `alpha`, times the candidate's squared norm to the
-- power `1 - alpha`. An `alpha` of 0.5 gives the standard cosine, and a lower one penalizes popular candidates more. On
-- binary values, an `alpha` of 1 gives the conditional probability. `shrink` is added to the denominator, which
-- down-weights rare items.
--
-- See Aiolli, "Efficient top-N recommendation for very large scale binary rated datasets", 2013.
CREATE OR REPLACE MACRO asymmetric_cosine_similarity(alpha := 0.5, shrink := 0) AS TABLE
SELECT
    item_id,
    neighbor_id,
    sum(item_value * neighbor_value)
    / (pow(item_norm, 2 * alpha) * pow(neighbor_norm, 2 * (1 - alpha)) + shrink) AS similarity,
    count(*) AS support
FROM co_ratings
GROUP BY item_id, neighbor_id, item_norm, neighbor_norm;

COMMENT ON MACRO TABLE asymmetric_cosine_similarity IS
'A cosine in which alpha divides the normalization between the item and the candidate.
Tune: alpha=0..1, shrink=0..200.';

-- One row per item pair, with LiRa: the log likelihood ratio that the ratings agree by more than chance.
--
-- For each shared user, the difference of the two ratings is measured in steps of the rating scale. The probability of
-- that difference for similar items is divided by its probability for random ratings. The similarity is the sum of the
-- base-10 logarithms of these ratios, so close ratings increase it and distant ratings decrease it.
--
-- See Strnadova-Neeley, Buluc, Gilbert, Oliker and Ouyang, "LiRa: a new likelihood-based similarity score for
-- collaborative filtering", 2016.
CREATE OR REPLACE MACRO lira_similarity() AS TABLE
SELECT
    item_id,
    neighbor_id,
    sum(log10(
        cf_work.agreement_odds(floor(abs(item_value - neighbor_value) / rating_step + 0.5), rating_levels)
    )) AS similarity,
    count(*) AS support
FROM co_ratings
GROUP BY item_id, neighbor_id;

COMMENT ON MACRO TABLE lira_similarity IS
'The log likelihood ratio that the two items'' ratings agree by more than chance.
Defaults: value=rating.';

-- The likelihood ratio of LiRa for two ratings that are `step_difference` steps apart on a scale of `level_count`
-- levels.
--
-- The numerator is the probability of that difference for similar items, which halves with each step. The denominator
-- is its probability for uniformly random ratings.
CREATE OR REPLACE MACRO cf_work.agreement_odds(step_difference, level_count) AS
pow(2, CASE WHEN step_difference = level_count - 1 THEN -step_difference ELSE -(step_difference + 1) END)
/ CASE
    WHEN step_difference = 0 THEN 1 / level_count
    ELSE 2 * (level_count - step_difference) / (level_count * level_count)
END;

-- One row per user and candidate with a positive expected rating. That rating is the only term of the score.
CREATE OR REPLACE MACRO cf_model.terms(contribution_rows) AS TABLE
SELECT user_key, item_key, signal, expected_rating AS term, scale
FROM cf_model.weighted_means(contribution_rows)
WHERE expected_rating >= cf_work.min_evidence();

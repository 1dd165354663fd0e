-- One row per user, candidate and history signal, with the `term` that the signal adds to the score.
--
-- A user's contributions sum to about 1 over all candidates. The term is logarithmic in a candidate's sum, which makes
-- the score a log-odds, and flattens below 1/300. `scale` is the term divided by that sum, which `explain` uses to
-- attribute the term to history items.
CREATE OR REPLACE MACRO cf_model.terms(contribution_rows) AS TABLE
SELECT
    user_key, item_key, signal,
    weight * ln(1 + 300 * sum(similarity * amount)) AS term,
    term / sum(similarity * amount) AS scale
FROM query_table(contribution_rows)
GROUP BY user_key, item_key, signal, weight
HAVING sum(similarity * amount) >= cf_work.min_evidence();

-- One row per user, candidate and signal, with the `term` that the signal adds to the score.
--
-- A plain model has one signal. Its term is the standard weighted sum: similarity times history weight (`amount`),
-- summed over the user's items. `scale` is the term divided by that sum, which `explain` uses to attribute the term to
-- history items.
CREATE OR REPLACE MACRO cf_model.terms(contribution_rows) AS TABLE
SELECT user_key, item_key, signal, sum(similarity * amount) AS term, 1 AS scale
FROM query_table(contribution_rows)
GROUP BY user_key, item_key, signal
HAVING count(*) >= cf_model.min_neighbors() AND term >= cf_work.min_evidence();

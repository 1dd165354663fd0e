-- One row per user, candidate and history item (`source_key`) that contributes to the candidate's score.
--
-- This join is the central step of item-based collaborative filtering: each item in a user's history contributes its
-- weight (`amount`) times the `similarity` to each of its neighbors.
CREATE OR REPLACE MACRO cf_model.neighbor_contributions(requested_rows, history_rows) AS TABLE
SELECT user_key, item_key, 'neighbors' AS signal, source_key, similarity, support, amount
FROM cf_model.weighted_history(history_rows)
INNER JOIN cf_model.neighbor_edges() USING (source_key);

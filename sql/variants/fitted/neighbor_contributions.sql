-- One row per user, candidate, signal and history item (`source_key`) that contributes to the candidate's score.
CREATE OR REPLACE MACRO cf_model.neighbor_contributions(requested_rows, history_rows) AS TABLE
SELECT user_key, item_key, signal, weight, history_item_key AS source_key, similarity, support, amount
FROM cf_model.history_weights(history_rows)
INNER JOIN cf_model.signal_edges() USING (through, source_key);

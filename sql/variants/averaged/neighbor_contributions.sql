-- One row per user, candidate and rated history item (`source_key`). `amount` is the rating's residual from its
-- offsets, weighted by `recency`.
CREATE OR REPLACE MACRO cf_model.neighbor_contributions(requested_rows, history_rows) AS TABLE
WITH history_residuals AS (SELECT * FROM cf_model.residuals(history_rows)),

residual_contributions AS (
    SELECT user_key, item_key, 'neighbors' AS signal, source_key, similarity, support, amount, recency
    FROM cf_model.weighted_history('history_residuals')
    INNER JOIN cf_model.neighbor_edges() USING (source_key)
)

SELECT * FROM cf_model.with_offsets('residual_contributions');

-- One row per pair to predict and neighbor rating that contributes to the prediction.
--
-- Under --neighborhood rated, the model stores every pair, and the K nearest rated neighbors are selected here.
CREATE OR REPLACE MACRO cf_model.rating_contributions(keyed_pair_rows, history_rows) AS TABLE
SELECT user_key, item_key, similarity, residual
FROM query_table(keyed_pair_rows)
INNER JOIN cf_model.known_ratings(history_rows) USING (profile_key)
INNER JOIN cf_model.rating_edges() USING (target_key, source_key)
INNER JOIN cf_model.members() ON source_key = member_key
QUALIFY
    cf_model.neighborhood() <> 'rated'
    OR row_number() OVER (PARTITION BY user_key, item_key ORDER BY similarity DESC, tie_rank) <= cf_model.k();

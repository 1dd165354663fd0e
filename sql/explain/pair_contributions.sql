-- One row per neighbor contribution to a user-item pair of `pair_rows`.
--
-- The first SEMI JOIN discards the contributions to other items early.
CREATE OR REPLACE MACRO cf_model.pair_contributions(requested_rows, history_rows, pair_rows) AS TABLE
SELECT * FROM cf_model.neighbor_contributions(requested_rows, history_rows)
SEMI JOIN (SELECT item_key FROM query_table(pair_rows)) USING (item_key)
SEMI JOIN query_table(pair_rows) USING (user_key, item_key);

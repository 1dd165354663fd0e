-- One row per distinct pair to predict. `profile_key` joins to known_ratings, and `target_key` joins to rating_edges.
CREATE OR REPLACE MACRO cf_model.pairs_to_predict(requested_rows, pair_rows) AS TABLE
SELECT DISTINCT
    user_key,
    item_key,
    CASE cf_model.by() WHEN 'item' THEN user_key ELSE item_key END AS profile_key,
    CASE cf_model.by() WHEN 'item' THEN item_key ELSE user_key END AS target_key
FROM query_table(pair_rows)
INNER JOIN query_table(requested_rows) USING (user_id)
INNER JOIN cf_model.item_keys USING (item_id);

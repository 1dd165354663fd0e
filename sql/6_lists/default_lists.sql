-- One row per requested user and item of their top 10, without list rules. `pair_rows` may include other users.
CREATE OR REPLACE MACRO cf_model.default_lists(requested_rows, pair_rows) AS TABLE
WITH default_list_pairs AS (
    SELECT stored_pair.* FROM query_table(pair_rows) AS stored_pair
    INNER JOIN query_table(requested_rows) USING (user_key)
),

default_list_history AS (SELECT * FROM cf_model.history('default_list_pairs')),

default_list_items AS (SELECT * FROM cf_model.available_items())

SELECT * FROM cf_model.recommendation_lists(
    requested_rows, 'default_list_history', 'default_list_items', 10, map(), 0, 0
)
INNER JOIN cf_model.item_keys USING (item_key);

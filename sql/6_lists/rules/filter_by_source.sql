-- One row per neighbor of `neighbor_rows` that passes `pair_condition`. A NULL condition passes every row.
--
-- In the condition, `source` is the query item's row of `items`, and an unqualified column is the neighbor's.
CREATE OR REPLACE MACRO cf_model.filter_by_source(neighbor_rows, pair_condition) AS TABLE
WITH catalog AS (SELECT * FROM (SELECT item_id FROM cf_model.item_keys) LEFT JOIN items USING (item_id))

SELECT * FROM query(
    'SELECT cf_pair.* FROM ' || neighbor_rows || ' AS cf_pair' || coalesce(
        ' JOIN catalog AS source ON source.item_id = cf_pair.query_id'
        || ' WHERE cf_pair.neighbor_id IN (SELECT item_id FROM catalog WHERE item_id = cf_pair.neighbor_id AND ('
        || pair_condition || chr(10) || '))',
        ''
    )
);

-- One row per path of two edges between different items, in the signal's neighbor table `table_name`. A measure that
-- declares `paths=` in its COMMENT reads these rows as `neighbor_paths`.
CREATE OR REPLACE MACRO cf_model.two_edge_paths(table_name) AS TABLE
SELECT
    start_item.member_id AS item_id, end_item.member_id AS neighbor_id,
    first_edge.similarity::DOUBLE AS first_similarity, second_edge.similarity::DOUBLE AS second_similarity
FROM cf_model.signal_neighbors AS first_edge
INNER JOIN cf_model.signal_neighbors AS second_edge
    ON first_edge.neighbor_key = second_edge.query_key AND first_edge.query_key <> second_edge.neighbor_key
INNER JOIN cf_model.members() AS start_item ON first_edge.query_key = start_item.member_key
INNER JOIN cf_model.members() AS end_item ON second_edge.neighbor_key = end_item.member_key
WHERE first_edge.measure = table_name AND second_edge.measure = table_name;

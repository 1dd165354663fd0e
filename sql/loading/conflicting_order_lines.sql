-- One row per click of an order line that has several sources and several weights.
-- `clicks_table` has the columns of `clicks`, a `source_index` and a `row_id`.
-- hash() only narrows the search, which is cheaper than grouping every row by line. A collision adds a candidate,
-- which `conflicts` drops.
CREATE OR REPLACE MACRO cf_work.conflicting_order_lines(clicks_table) AS TABLE
WITH hashed_clicks AS NOT MATERIALIZED (
    SELECT *, hash(basket_id, item_id, clicked_at) AS bucket
    FROM query_table(clicks_table)
),

buckets AS (
    SELECT bucket
    FROM hashed_clicks
    GROUP BY bucket
    HAVING min(source_index) < max(source_index) AND min(weight) < max(weight)
),

candidates AS (
    SELECT
        row(basket_id, user_id, item_id, event, clicked_at, weight < 0) AS line_key,
        source_index,
        row_id,
        weight,
        load_id
    FROM hashed_clicks
    SEMI JOIN buckets USING (bucket)
),

conflicts AS (
    SELECT line_key, row_number() OVER () AS line_id
    FROM candidates
    GROUP BY line_key
    HAVING min(source_index) < max(source_index) AND min(weight) < max(weight)
)

SELECT conflicts.line_id, candidates.source_index, candidates.row_id, candidates.weight, candidates.load_id
FROM candidates
INNER JOIN conflicts USING (line_key);

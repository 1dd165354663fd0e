-- One row per item of `catalog_rows` whose `matched_column` satisfies `range_operator` (<, <=, > or >=) with the bound.
--
-- The comparison is in the column's type. If the cast rounded the bound, as it does 1.5 for an INTEGER, the direction of
-- the rounding decides for the items that equal the rounded bound.
CREATE OR REPLACE MACRO cf_work.items_in_range(catalog_rows, matched_column, requested_bound, range_operator) AS TABLE
WITH item_fields AS (SELECT item_id, COLUMNS([matched_column]) AS field_value FROM query_table(catalog_rows)),

compared_items AS (
    SELECT
        item_id,
        CASE
            WHEN field_value < nearest_value THEN -1
            WHEN field_value > nearest_value THEN 1
            ELSE rounding_sign
        END AS difference_sign
    FROM item_fields
    CROSS JOIN cf_work.match_bound(matched_column, requested_bound)
    WHERE field_value IS NOT NULL
)

SELECT item_id FROM compared_items
WHERE contains(range_operator, CASE difference_sign WHEN -1 THEN '<' WHEN 0 THEN '=' ELSE '>' END);

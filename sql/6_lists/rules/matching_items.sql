-- One row per item of `catalog_rows` and requested value that it has in `matched_column`.
-- In a text column, 'Comedy|Drama' is two values.
CREATE OR REPLACE MACRO cf_work.matching_items(catalog_rows, matched_column, requested_values) AS TABLE
WITH item_fields AS (SELECT item_id, COLUMNS([matched_column]) AS field_value FROM query_table(catalog_rows)),

item_values AS (
    SELECT
        item_id,
        trim(unnest(CASE
            WHEN typeof(field_value) = 'VARCHAR' OR typeof(field_value) LIKE 'ENUM(%)'
                THEN string_split(field_value::VARCHAR, '|')
            ELSE [field_value::VARCHAR]
        END)) AS match_value
    FROM item_fields
)

SELECT item_id FROM item_values SEMI JOIN cf_work.match_values(matched_column, requested_values) USING (match_value);

-- The --where `condition` if it refers to `source.COLUMN` outside a string, and otherwise NULL.
--
-- Such a condition depends on the query item, so it is evaluated for each pair of neighbors instead of each item.
CREATE OR REPLACE MACRO cf_work.source_condition(condition) AS
CASE
    WHEN regexp_matches(
        regexp_replace(condition::VARCHAR, '("[^"]*")|''[^'']*''|--[^\n]*', '\1', 'g'), '(?i)\bsource"?\s*\.'
    ) THEN condition::VARCHAR
END;

-- The SQL conditions for --match over the relation `catalog`. `matches` maps keys to values or to lists of values. A key
-- is a column name and an operator, such as 'price<'. The default operator is =.
--
-- Column names and values are quoted, so they may come from an untrusted request.
CREATE OR REPLACE MACRO cf_work.match_conditions(matches) AS
concat_ws('', list_aggregate(list_transform(
    map_entries(matches::MAP (VARCHAR, VARCHAR)),
    lambda entry: format(
        CASE
            WHEN regexp_matches(entry['key'], '[<>]=?$')
                THEN ' AND item_id IN (FROM cf_work.items_in_range(''catalog'', ''{0}'', ''{1}'', ''{2}''))'
            WHEN entry['key'] LIKE '%!='
                THEN ' AND item_id NOT IN (FROM cf_work.matching_items(''catalog'', ''{0}'', ''{1}''))'
            ELSE ' AND item_id IN (FROM cf_work.matching_items(''catalog'', ''{0}'', ''{1}''))'
        END,
        replace(regexp_replace(entry['key'], ' *([<>!]?=|[<>])$', ''), '''', ''''''),
        replace(CASE
            WHEN entry['value'] IS NULL THEN error('A value of match must not be NULL.')
            WHEN typeof(matches) LIKE '%[])'
                THEN concat_ws('', list_aggregate(entry['value']::VARCHAR[], 'string_agg', '|'))
            ELSE entry['value']
        END, '''', ''''''),
        regexp_extract(entry['key'], '[<>]=?$')
    )
), 'string_agg', ''));

-- One row per item and group in which a list rule counts it. A value such as 'Comedy|Drama' denotes two groups.
--
-- `cap` is the group's limit under --max-per. It is NULL for the groups of --category-penalty.
CREATE OR REPLACE MACRO cf_model.item_groups(caps, penalty) AS TABLE
WITH rule_column_values AS (
    SELECT * FROM query(
        'SELECT item_id, 0 AS rule_index, NULL::BIGINT AS cap, categories AS column_text FROM items WHERE '
        || (penalty > 0)
        || concat_ws('', list_aggregate(list_transform(
            map_entries(caps::MAP (VARCHAR, BIGINT)),
            lambda entry: format(
                ' UNION ALL SELECT item_id, {}, {}, items."{}"::VARCHAR FROM items',
                list_position(map_keys(caps), entry['key']), entry['value'], replace(entry['key'], '"', '""')
            )
        ), 'string_agg', ''))
    )
),

group_memberships AS (
    SELECT item_id, rule_index, cap, trim(unnest(string_split(column_text, '|'))) AS group_name FROM rule_column_values
)

SELECT DISTINCT item_key, dense_rank() OVER (ORDER BY rule_index, group_name)::INTEGER AS group_key, cap
FROM group_memberships
INNER JOIN cf_model.item_keys USING (item_id)
WHERE group_name <> '';

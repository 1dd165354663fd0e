-- One row per row of `keyed_rows`, with the offsets of its user and its item. They are 0 unless --scoring is centered
-- or baseline.
CREATE OR REPLACE MACRO cf_model.with_offsets(keyed_rows) AS TABLE
SELECT
    keyed_row.*,
    coalesce(user_side.expected, 0) AS user_offset,
    coalesce(item_side.expected, 0) AS item_offset
FROM query_table(keyed_rows) AS keyed_row
LEFT JOIN cf_model.offsets AS user_side ON user_side.side = 'user' AND keyed_row.user_key = user_side.member_key
LEFT JOIN cf_model.offsets AS item_side ON item_side.side = 'item' AND keyed_row.item_key = item_side.member_key;

-- One row per row of `value_rows`, with `value` replaced by its residual: the value minus the user's and the item's
-- offsets.
CREATE OR REPLACE MACRO cf_model.residuals(value_rows) AS TABLE
SELECT * EXCLUDE (value, user_offset, item_offset), value - user_offset - item_offset AS value
FROM cf_model.with_offsets(value_rows);

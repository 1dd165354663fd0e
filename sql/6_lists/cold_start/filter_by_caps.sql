-- One row per row of `ordered_rows` that is selected under the group caps, in `merge_position` order, with its `rank`.
CREATE OR REPLACE MACRO cf_model.filter_by_caps(ordered_rows, caps, list_length) AS TABLE
WITH rows_before_caps AS (
    SELECT *, row_number() OVER (PARTITION BY user_key ORDER BY merge_position) AS rank FROM query_table(ordered_rows)
),

cap_candidate_keys AS (
    SELECT user_key, item_key, rank AS selection_order, FALSE AS is_repeat FROM rows_before_caps
),

cap_item_groups AS MATERIALIZED (SELECT * FROM cf_model.with_groups(caps, 0)),

rows_after_caps AS (
    SELECT * FROM query_table(ordered_rows)
    INNER JOIN cf_work.select_under_caps('cap_candidate_keys', 'cap_item_groups', 0, list_length)
        USING (user_key, item_key)
)

SELECT * FROM query_table(CASE WHEN cardinality(caps) > 0 THEN 'rows_after_caps' ELSE 'rows_before_caps' END)
WHERE rank <= list_length;

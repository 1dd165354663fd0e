-- One row, with the number of lists, the number of distinct items in them, and the mean number of items that two share.
CREATE OR REPLACE MACRO cf_model.list_overlap(list_rows) AS TABLE
WITH item_list_counts AS (SELECT count(*) AS lists FROM query_table(list_rows) GROUP BY item_key),

list_totals AS (SELECT count(DISTINCT case_index) AS list_count FROM query_table(list_rows))

SELECT
    list_count,
    count(*) AS item_count,
    sum(lists * (lists - 1)) / greatest(list_count * (list_count - 1), 1) AS shared_item_count
FROM item_list_counts, list_totals
GROUP BY list_count;

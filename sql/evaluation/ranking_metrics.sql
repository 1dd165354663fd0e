-- One row of ranking metrics for two named tables: `lists` (user_id, item_id, rank) and `truth` (user_id, item_id).
--
-- `rank` only orders a list, and an item that is listed twice counts once.
CREATE OR REPLACE MACRO ranking_metrics(lists, truth, n := 10) AS TABLE
WITH cf_ranked_lists AS (
    SELECT
        cf_work.as_id(input_row.user_id) AS user_id, cf_work.as_id(input_row.item_id) AS item_id,
        row_number() OVER (PARTITION BY input_row.user_id ORDER BY min(input_row.rank), input_row.item_id) AS rank
    FROM query_table(lists) AS input_row
    GROUP BY input_row.user_id, input_row.item_id
),

cf_top_n AS (SELECT * FROM cf_ranked_lists WHERE rank <= n),

cf_ground_truth AS (
    SELECT DISTINCT
        cf_work.as_id(input_row.user_id) AS user_id, cf_work.as_id(input_row.item_id) AS item_id, TRUE AS is_new
    FROM query_table(truth) AS input_row
),

cf_user_metrics AS (SELECT * FROM cf_work.user_metrics('cf_top_n', 'cf_ground_truth', n))

SELECT *
FROM (
    SELECT avg(COLUMNS(* EXCLUDE (user_id, relevant_count, hits, new_precision))), count(*) AS users
    FROM cf_user_metrics
)
CROSS JOIN cf_work.pooled_metrics('cf_top_n', 'cf_ground_truth', 'cf_user_metrics');

COMMENT ON MACRO TABLE ranking_metrics IS
'Top-n ranking metrics of a named table of lists (user_id, item_id, rank) against a named table of ground truth
(user_id, item_id).
Example: FROM ranking_metrics(''recommendations'', ''next_week'')';

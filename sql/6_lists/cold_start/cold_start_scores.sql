-- One row per user and cold-start item with contributions. Its score is the mean `edge_weight` over the user's history.
CREATE OR REPLACE MACRO cf_work.cold_start_scores(contribution_rows) AS TABLE
SELECT user_key, item_key, sum(edge_weight / user_items) AS score
FROM query_table(contribution_rows)
GROUP BY user_key, item_key
HAVING sum(edge_weight / user_items) >= cf_work.min_evidence();

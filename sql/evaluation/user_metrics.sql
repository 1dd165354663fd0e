-- One row per user of `ground_truth_rows`, with their ranking metrics. A user with an empty list scores 0, and is
-- included.
CREATE OR REPLACE MACRO cf_work.user_metrics(list_rows, ground_truth_rows, list_length) AS TABLE
WITH listed_hits AS (
    SELECT user_id, rank, is_new, row_number() OVER (PARTITION BY user_id ORDER BY rank) AS cumulative_hits
    FROM query_table(list_rows)
    INNER JOIN query_table(ground_truth_rows) USING (user_id, item_id)
),

user_hit_totals AS (
    SELECT
        user_id, relevant_count,
        count(rank)::DOUBLE AS hits,
        count(rank) FILTER (WHERE is_new)::DOUBLE AS new_hits,
        (count(rank) > 0)::DOUBLE AS any_hit,
        coalesce(1 / min(rank), 0) AS reciprocal_rank,
        coalesce(sum(cumulative_hits / rank), 0) AS precision_sum,
        coalesce(sum(cf_work.dcg_discount(rank)), 0) AS dcg
    FROM (SELECT user_id, count(*) AS relevant_count FROM query_table(ground_truth_rows) GROUP BY user_id)
    LEFT JOIN listed_hits USING (user_id)
    GROUP BY user_id, relevant_count
)

SELECT * FROM cf_work.metrics_from_hits('user_hit_totals', list_length);

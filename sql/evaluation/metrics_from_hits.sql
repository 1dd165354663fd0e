-- One row per user, with the ranking metrics as the ranx library defines them, from the user's hit totals.
CREATE OR REPLACE MACRO cf_work.metrics_from_hits(total_rows, list_length) AS TABLE
WITH ideal_dcg_by_length AS (
    SELECT
        list_rank AS ideal_hit_count,
        sum(cf_work.dcg_discount(list_rank)) OVER (ORDER BY list_rank) AS ideal_dcg
    FROM range(1, list_length + 1) AS list_ranks (list_rank)
)

SELECT
    user_id, relevant_count, hits,
    hits / list_length AS precision,
    hits / relevant_count AS recall,
    2 * hits / (list_length + relevant_count) AS f1,
    any_hit AS hit_rate,
    reciprocal_rank AS mrr,
    precision_sum / relevant_count AS map,
    dcg / ideal_dcg AS ndcg,
    new_hits / list_length AS new_precision
FROM query_table(total_rows)
INNER JOIN ideal_dcg_by_length ON ideal_hit_count = least(relevant_count, list_length);

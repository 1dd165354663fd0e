-- One row per user of `ground_truth_rows`, with the expected metrics of a random list of their unseen, allowed items.
--
-- The list is a sample without replacement from `pool_size` items, of which `pool_hits` are relevant.
CREATE OR REPLACE MACRO cf_work.random_metrics(requested_rows, allowed_rows, ground_truth_rows, list_length) AS TABLE
WITH seen_item_counts AS (
    SELECT user_key, count(*) AS seen_count
    FROM cf_model.histories(requested_rows)
    SEMI JOIN query_table(allowed_rows) USING (item_key)
    WHERE is_seen
    GROUP BY user_key
),

relevant_item_counts AS (
    SELECT user_id, count(*) AS relevant_count, count(item_key) FILTER (WHERE is_new)::DOUBLE AS pool_hits
    FROM query_table(ground_truth_rows)
    LEFT JOIN query_table(allowed_rows) USING (item_id)
    GROUP BY user_id
),

sampling_pools AS (
    SELECT
        relevant_item_counts.*,
        greatest((SELECT count(*) FROM query_table(allowed_rows)) - coalesce(seen_count, 0), 1) AS pool_size
    FROM relevant_item_counts
    INNER JOIN query_table(requested_rows) USING (user_id)
    LEFT JOIN seen_item_counts USING (user_key)
),

position_probabilities AS (
    SELECT
        *,
        pool_hits / pool_size AS hit_probability,
        -- The first hit is at this position if all other relevant items come after it.
        CASE
            WHEN pool_hits = 0 OR list_rank + pool_hits - 1 > pool_size THEN 0
            ELSE pool_hits * exp(
                lgamma(pool_size - list_rank + 1) - lgamma(pool_size - list_rank - pool_hits + 2)
                + lgamma(pool_size - pool_hits + 1) - lgamma(pool_size + 1)
            )
        END AS first_hit_probability
    FROM (SELECT *, unnest(range(1, least(list_length, pool_size) + 1)) AS list_rank FROM sampling_pools)
),

expected_hit_totals AS (
    SELECT
        user_id, relevant_count,
        sum(hit_probability) AS hits,
        sum(hit_probability) AS new_hits,
        sum(first_hit_probability) AS any_hit,
        sum(first_hit_probability / list_rank) AS reciprocal_rank,
        sum(
            hit_probability * (1 + (list_rank - 1) * (pool_hits - 1) / greatest(pool_size - 1, 1)) / list_rank
        ) AS precision_sum,
        sum(hit_probability * cf_work.dcg_discount(list_rank)) AS dcg
    FROM position_probabilities
    GROUP BY user_id, relevant_count
)

SELECT * FROM cf_work.metrics_from_hits('expected_hit_totals', list_length);

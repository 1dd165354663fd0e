-- One row per user of a sample of those with ground truth. A user `is_new` if they have no positive training pair.
--
-- New and known users are each limited to `max_users`, and to about `max_pairs` training pairs. The sample is seeded by
-- id, so that it changes little when the log grows.
CREATE OR REPLACE MACRO cf_model.sample_test_users(truth_rows, max_users, max_pairs, seed) AS TABLE
WITH history_lengths AS (
    SELECT user_key, count(*) AS item_count
    FROM cf_model.training_interactions()
    SEMI JOIN query_table(truth_rows) USING (user_key)
    GROUP BY user_key
)

SELECT user_key, item_count IS NULL AS is_new
FROM cf_model.user_keys
SEMI JOIN query_table(truth_rows) USING (user_key)
LEFT JOIN history_lengths USING (user_key)
WINDOW in_random_order AS (PARTITION BY item_count IS NULL ORDER BY cf_work.seeded_uniform(user_id, 'test', seed), user_key)
QUALIFY row_number() OVER in_random_order <= max_users
    AND coalesce(sum(item_count) OVER in_random_order - item_count < max_pairs, TRUE);

-- One row per user, with the `tie_rank` that breaks ties between neighbors: by positive interaction count, then by id.
CREATE OR REPLACE MACRO cf_model.rank_users() AS TABLE
WITH interaction_counts AS (
    SELECT user_key, count(*) AS interaction_count FROM cf_model.training_interactions() GROUP BY user_key
)

SELECT user_key, user_id, row_number() OVER (ORDER BY interaction_count DESC NULLS LAST, user_key)::INTEGER AS tie_rank
FROM cf_model.user_keys
LEFT JOIN interaction_counts USING (user_key);

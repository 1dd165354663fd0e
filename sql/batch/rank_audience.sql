-- One row per user of an item's audience, from the candidate users and their `score` for the item.
--
-- A fitted score predicts which item a user would choose, not whether the user will return, so the odds are multiplied
-- by the square root of `activity`. A plain score is a sum over the history, which already grows with activity.
CREATE OR REPLACE MACRO cf_model.rank_audience(requested_rows, candidate_rows, audience_size, repeat_slots) AS TABLE
WITH activity_adjusted_scores AS (
    SELECT
        user_key, has_seen_item,
        CASE
            WHEN cf_model.is_fitted() THEN coalesce(score, 0) + ln(activity) / 2
            ELSE score
        END::FLOAT AS adjusted_score,
        row_number() OVER (ORDER BY adjusted_score DESC NULLS LAST, activity::FLOAT DESC, user_key) AS score_rank
    FROM query_table(candidate_rows)
),

users_within_quota AS (
    SELECT * FROM activity_adjusted_scores
    QUALIFY NOT has_seen_item OR row_number() OVER (PARTITION BY has_seen_item ORDER BY score_rank) <= repeat_slots
),

top_audience_users AS (SELECT * FROM users_within_quota ORDER BY score_rank LIMIT greatest(audience_size, 0))

SELECT row_number() OVER (ORDER BY score_rank) AS rank, user_id, adjusted_score AS score
FROM top_audience_users
INNER JOIN query_table(requested_rows) USING (user_key)
ORDER BY rank;

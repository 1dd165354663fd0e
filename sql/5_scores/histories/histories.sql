-- One row per requested user and item with an event: `history` for many users at once.
--
-- The build has already merged its events, so only users with new events need current_pairs. With `include_other_users`, the
-- result may include users who were not requested. That saves a join if the caller filters by a range of keys.
CREATE OR REPLACE MACRO cf_model.histories(requested_rows, include_other_users := FALSE) AS TABLE
WITH users_changed_since_build AS (
    SELECT * FROM query_table(requested_rows)
    SEMI JOIN cf_work.events(after_load := cf_model.last_load_id()) USING (user_id)
),

unchanged_user_pairs AS NOT MATERIALIZED (
    SELECT * FROM cf_model.built_pairs()
    ANTI JOIN users_changed_since_build USING (user_key)
    WHERE cf_model.last_load_id() > 0
),

unchanged_requested_pairs AS (
    SELECT * FROM unchanged_user_pairs SEMI JOIN query_table(requested_rows) USING (user_key)
),

combined_user_pairs AS (
    SELECT * FROM query_table(CASE WHEN include_other_users THEN 'unchanged_user_pairs' ELSE 'unchanged_requested_pairs' END)
    UNION ALL
    SELECT * FROM cf_model.current_pairs('users_changed_since_build')
)

SELECT * FROM cf_model.history('combined_user_pairs');

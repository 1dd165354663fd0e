-- One row: how many users a fold tests, how many of those have no training event, and how many it does not test.
-- `tested_user_rows` has the column `real_user_id`. `holdout_user_rows` has the `user_id` of each user with a
-- held-out event.
CREATE OR REPLACE MACRO cf_work.fold_user_counts(tested_user_rows, holdout_user_rows) AS TABLE
WITH tested_users AS (SELECT DISTINCT real_user_id AS user_id FROM query_table(tested_user_rows)),

fold_users AS (
    SELECT user_id FROM cf_model.user_keys
    UNION
    SELECT user_id FROM query_table(holdout_user_rows)
)

SELECT
    (SELECT count(*) FROM tested_users) AS users_tested,
    (SELECT count(*) FROM tested_users ANTI JOIN cf_model.user_keys USING (user_id)) AS users_cold,
    (SELECT count(*) FROM fold_users ANTI JOIN tested_users USING (user_id)) AS users_skipped;

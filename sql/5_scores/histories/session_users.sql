-- One row per user of `history_rows` who has an open session, and is therefore scored with the session weights.
CREATE OR REPLACE MACRO cf_model.session_users(history_rows) AS TABLE
SELECT DISTINCT user_key, TRUE AS has_session
FROM query_table(history_rows)
WHERE cf_model.has_session_weights() AND liked AND in_session = 1;

-- One row per user and item that a request for a session of split_sessions would read. As in with_session, the known
-- events of the session replace the user's earlier events with the same item.
CREATE OR REPLACE MACRO cf_model.session_pairs(session_rows) AS TABLE
WITH known_session_events AS (SELECT * FROM query_table(session_rows) WHERE is_known)

SELECT * FROM cf_model.merge_events('known_session_events')
UNION ALL BY NAME
SELECT * FROM cf_model.training_pairs()
SEMI JOIN (SELECT user_key FROM known_session_events WHERE NOT is_anonymous) USING (user_key)
ANTI JOIN known_session_events USING (user_key, item_key);

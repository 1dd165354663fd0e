-- `session_value` for a user with an open session, and otherwise `returning_value`.
CREATE OR REPLACE MACRO cf_work.choose_by_session(is_session_open, returning_value, session_value) AS
CASE WHEN is_session_open THEN session_value ELSE returning_value END;

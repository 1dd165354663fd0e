-- Whether an interaction belongs to an open session: it is an item of the request's visit or cart, or it is less than
-- the session timeout before the end of the data, or it is later and was loaded after the build.
CREATE OR REPLACE MACRO cf_model.within_session(event_time, load_order) AS
cf_model.has_session_weights() AND CASE
    WHEN load_order >= 1::BIGINT << 40 THEN coalesce(event_time > cf_model.now() - cf_model.session_timeout(), TRUE)
    ELSE coalesce(event_time > cf_model.now() - cf_model.session_timeout() AND event_time <= cf_model.now(), FALSE)
END;

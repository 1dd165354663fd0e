-- The period without events that ends a session.
CREATE OR REPLACE MACRO cf_model.session_timeout() AS INTERVAL 30 MINUTE;

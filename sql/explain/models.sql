-- One row per model in the database.
CREATE OR REPLACE VIEW models AS
SELECT * FROM cf_work.model_list();

COMMENT ON VIEW models IS
'One row per model, with the settings, the time and the id of its build. previous_build_id is the build to which a
rollback returns, or NULL. A named model has its own views and macros, in a schema with the model''s name.';

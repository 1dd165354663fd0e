-- One row per model in the database, with the default model first.
CREATE OR REPLACE MACRO cf_work.model_list() AS TABLE
SELECT name, settings, date_trunc('second', built_at) AS built_at, build_id, previous_build_id
FROM cf_work.built_models
LEFT JOIN (SELECT name, build_id AS previous_build_id FROM cf_work.previous_builds) USING (name)
ORDER BY name <> 'default', name;

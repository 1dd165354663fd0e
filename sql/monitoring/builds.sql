-- One row per build of any model, oldest first.
CREATE OR REPLACE VIEW builds AS
SELECT *, build AS build_id FROM cf_work.build_log ORDER BY build;

COMMENT ON VIEW builds IS
'One row per build, with its counts and health metrics. status is ok, warned (the build had problems and was kept),
refused (the previous model was kept) or reverted (it was rolled back). A collapsed model is refused by default.
build --check refuses a build with any problem, and --no-check refuses none. build_id equals build.';

-- One row per model. `options` and `stats` are JSON, and `settings` holds the same options as a command line.
CREATE TABLE IF NOT EXISTS cf_work.built_models (
    name VARCHAR NOT NULL,
    settings VARCHAR NOT NULL,
    options VARCHAR NOT NULL,
    stats VARCHAR NOT NULL,
    built_at TIMESTAMP NOT NULL,
    build_id INTEGER NOT NULL  -- The `build` of build_log, or 0 for a build that is older than that log.
);

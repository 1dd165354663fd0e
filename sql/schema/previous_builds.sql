-- One row per model that can be rolled back: its row of `built_models` before its current build. The tables of that
-- build are in the model's schema, with the prefix cf_previous_.
CREATE TABLE IF NOT EXISTS cf_work.previous_builds (
    name VARCHAR NOT NULL,
    settings VARCHAR NOT NULL,
    options VARCHAR NOT NULL,
    stats VARCHAR NOT NULL,
    built_at TIMESTAMP NOT NULL,
    build_id INTEGER NOT NULL
);

-- One row per build that a user requested. It holds counts and shares, and no ids. The view `builds` exposes it.
CREATE TABLE IF NOT EXISTS cf_work.build_log (
    build INTEGER NOT NULL,
    model VARCHAR NOT NULL,
    built_at TIMESTAMP NOT NULL,
    -- This is 'ok', 'warned' if the build had problems and was kept, or 'refused' if the previous model was kept. A
    -- collapsed model is refused by default. --check refuses a build with any problem, and --no-check refuses none.
    -- A rollback changes the status of the build that it discards to 'reverted'.
    status VARCHAR NOT NULL,
    problems VARCHAR,
    events BIGINT, users BIGINT, items BIGINT, neighbors BIGINT,
    -- These columns are NULL for a model's first build. If there were no new events, all except `new_events` are NULL.
    new_events BIGINT, day_events BIGINT,
    known_users DOUBLE, known_items DOUBLE, distinct_events DOUBLE, hit_rate DOUBLE,
    seconds DOUBLE,
    settings VARCHAR NOT NULL
);

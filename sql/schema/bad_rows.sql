-- One row per line that `load --skip-bad-rows` skipped. `forget` finds a user's rows by `user_id`.
CREATE TABLE IF NOT EXISTS bad_rows (
    kind VARCHAR NOT NULL,
    source VARCHAR NOT NULL,
    line BIGINT,
    cause VARCHAR NOT NULL,
    user_id VARCHAR,
    content VARCHAR
);

COMMENT ON TABLE bad_rows IS
'One row per line that load --skip-bad-rows skipped, with its source, line number, cause and content.';

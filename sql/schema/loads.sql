-- One row per loaded source. `path` and `file_signature` are NULL for data frames, queries and pipes.
CREATE TABLE IF NOT EXISTS cf_work.loads (
    load_id BIGINT NOT NULL,
    kind VARCHAR NOT NULL,
    path VARCHAR,
    -- This is the file signature: its inode, size and modification time, which a rename preserves.
    file_signature VARCHAR,
    -- This is a digest of the source's clicks without a timestamp. It is '' if there are none, and NULL until it is
    -- computed. It starts with 'md5:', unless format 1 or 2 stored it.
    fingerprint VARCHAR,
    loaded_rows BIGINT NOT NULL,
    loaded_at TIMESTAMP NOT NULL
);

-- These digests are NULL for a load of format 1. `first_bytes` covers the start of the source, `read_as` the columns
-- and formats that were read, and `part` the sheet and the --where that selected a subset of the source.
ALTER TABLE cf_work.loads ADD COLUMN IF NOT EXISTS first_bytes VARCHAR;
ALTER TABLE cf_work.loads ADD COLUMN IF NOT EXISTS read_as VARCHAR;
ALTER TABLE cf_work.loads ADD COLUMN IF NOT EXISTS part VARCHAR;

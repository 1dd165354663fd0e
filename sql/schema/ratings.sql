-- One row per rating, as it was loaded. A build never modifies this table.
CREATE TABLE IF NOT EXISTS ratings (
    user_id VARCHAR NOT NULL,
    item_id VARCHAR NOT NULL,
    rating DOUBLE NOT NULL,
    rated_at TIMESTAMP,
    -- This increases with every load and every INSERT, which distinguishes new rows from those in the last build.
    load_id BIGINT NOT NULL DEFAULT nextval('cf_work.load_ids')
);

COMMENT ON TABLE ratings IS
'One row per rating, with times in UTC. INSERT by column name, and omit load_id.';

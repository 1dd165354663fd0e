-- One row per item that was shown to a user. No model reads this table, so an impression is never an interaction.
CREATE TABLE IF NOT EXISTS impressions (
    user_id VARCHAR NOT NULL,
    item_id VARCHAR NOT NULL,
    shown_at TIMESTAMP NOT NULL,
    experiment VARCHAR,
    variant VARCHAR,
    load_id BIGINT NOT NULL DEFAULT nextval('cf_work.load_ids')
);

COMMENT ON TABLE impressions IS
'One row per item that was shown to a user, with times in UTC. No model reads it. INSERT by column name, and omit
load_id.';

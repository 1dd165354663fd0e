-- One row per click, view or purchase, as it was loaded. A build never modifies this table.
CREATE TABLE IF NOT EXISTS clicks (
    user_id VARCHAR,
    item_id VARCHAR NOT NULL,
    event VARCHAR,
    weight DOUBLE DEFAULT 1,
    clicked_at TIMESTAMP,
    load_id BIGINT NOT NULL DEFAULT nextval('cf_work.load_ids'),
    -- This identifies the order, receipt or session. An anonymous click has a `basket_id` and no `user_id`.
    basket_id VARCHAR,
    -- This is the value of the whole event, not a unit price. Only experiments read it.
    revenue DOUBLE,
    CHECK (user_id IS NOT NULL OR basket_id IS NOT NULL)
);

COMMENT ON TABLE clicks IS
'One row per click, view, purchase or other implicit event, with times in UTC. An anonymous event has a basket_id and
no user_id. INSERT by column name, and omit load_id.';

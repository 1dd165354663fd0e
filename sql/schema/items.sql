-- One row per catalog item. `load items` adds a column for each additional column of its source.
CREATE TABLE IF NOT EXISTS items (
    item_id VARCHAR PRIMARY KEY,
    title VARCHAR,
    categories VARCHAR
);

COMMENT ON TABLE items IS
'One row per catalog item: its title, its categories separated by |, and the additional columns of its source.';

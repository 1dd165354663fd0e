-- One row per item id that has ever been in `items`. It is updated at each build, and before and after each write to
-- `items`.
CREATE TABLE IF NOT EXISTS cf_work.catalog_history (item_id VARCHAR);

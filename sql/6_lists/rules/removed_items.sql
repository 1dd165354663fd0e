-- One row per item that was removed from the catalog. An empty `items` means that there is no catalog, and removes
-- nothing.
CREATE OR REPLACE MACRO cf_work.removed_items() AS TABLE
SELECT item_id FROM cf_work.catalog_history ANTI JOIN items USING (item_id) WHERE EXISTS (SELECT 1 FROM items);

-- One row per item, with the L2 `penalty` on each weight from that item. The penalty grows with the item's popularity.
CREATE OR REPLACE MACRO cf_work.refit_items(interaction_rows, ridge) AS TABLE
SELECT item_key, ridge * users AS penalty FROM cf_work.item_stats(interaction_rows);

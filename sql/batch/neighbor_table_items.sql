-- One row per occurrence of an item in the neighbor tables that a list reads. An item without events can be listed only if
-- it occurs here. `with_text_neighbors` adds the tables that no signal uses, which the slots for new items read.
CREATE OR REPLACE MACRO cf_model.neighbor_table_items(with_text_neighbors) AS TABLE
SELECT unnest([query_key, neighbor_key]) AS item_key FROM cf_model.top_neighbors
UNION ALL
SELECT neighbor_key AS item_key FROM cf_model.signal_neighbors WHERE measure IN (SELECT through FROM cf_model.signal_weights)
UNION ALL
SELECT unnest([query_key, neighbor_key]) AS item_key FROM cf_model.signal_neighbors WHERE with_text_neighbors;

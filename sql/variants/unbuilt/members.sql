-- One row per item. There are no keys before the first build, so the id serves as the key.
CREATE OR REPLACE MACRO cf_model.members() AS TABLE
SELECT DISTINCT item_id AS member_key, item_id AS member_id, 0 AS tie_rank FROM cf_work.events();

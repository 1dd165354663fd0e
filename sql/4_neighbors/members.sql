-- One row per member, which is an entity that the measures compare: an item here, and a user under --by user.
CREATE OR REPLACE MACRO cf_model.members() AS TABLE
SELECT item_key AS member_key, item_id AS member_id, tie_rank FROM cf_model.item_ranks;

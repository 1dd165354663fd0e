-- One row per user, because this model's measures compare users.
CREATE OR REPLACE MACRO cf_model.members() AS TABLE
SELECT user_key AS member_key, user_id AS member_id, tie_rank FROM cf_model.user_ranks;

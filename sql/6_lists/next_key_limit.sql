-- The exclusive upper bound on `user_key` for the next batch of `recommendations`. It grows geometrically, which keeps
-- the batch count low.
CREATE OR REPLACE MACRO cf_work.next_key_limit(previous_limit) AS
least(8 * previous_limit, 4096 + previous_limit * 9 // 8);

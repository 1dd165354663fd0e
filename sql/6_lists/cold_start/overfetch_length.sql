-- The length of the regular list before cold-start items are merged into it.
--
-- A cold-start item may fill a group cap, and so displace more than one regular item.
CREATE OR REPLACE MACRO cf_work.overfetch_length(list_length, cold_start_quota) AS
list_length + 3 * least(cold_start_quota, list_length);

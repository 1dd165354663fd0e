-- One row per item, with the lists of the groups in which the rules count it.
--
-- Items with the same capped groups share a `cap_family`. The caps treat them identically, so a list needs only the
-- first `tightest_cap` items of each family.
CREATE OR REPLACE MACRO cf_model.with_groups(caps, penalty) AS TABLE
WITH group_lists AS (
    SELECT
        item_key,
        list(group_key ORDER BY group_key) FILTER (WHERE cap IS NOT NULL) AS capped_groups,
        list(cap ORDER BY group_key) FILTER (WHERE cap IS NOT NULL) AS group_caps,
        list(group_key ORDER BY group_key) FILTER (WHERE cap IS NULL) AS penalized_groups
    FROM cf_model.item_groups(caps, penalty)
    GROUP BY item_key
)

SELECT
    item_key,
    coalesce(capped_groups, []) AS capped_groups,
    coalesce(group_caps, []) AS group_caps,
    coalesce(penalized_groups, []) AS penalized_groups,
    list_min(group_caps) AS tightest_cap,
    dense_rank() OVER (ORDER BY capped_groups)::INTEGER AS cap_family
FROM cf_model.item_keys
LEFT JOIN group_lists USING (item_key);

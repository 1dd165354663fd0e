-- One row per point of the long-tail curve, which has up to 200: a fraction of the items, most popular first, and their
-- fraction of all positive interactions.
CREATE OR REPLACE MACRO cf_model.long_tail() AS TABLE
WITH cumulative_shares AS (
    SELECT
        tie_rank / count(*) OVER () AS item_share,
        sum(users) OVER (ORDER BY tie_rank) / sum(users) OVER () AS interaction_share
    FROM cf_model.item_ranks
    SEMI JOIN (SELECT item_key FROM cf_model.item_keys WHERE events > 0) USING (item_key)
)

SELECT max(item_share) AS items, max(interaction_share) AS likes
FROM cumulative_shares
GROUP BY ceil(item_share * 200)
ORDER BY items;

-- One row, with metrics of how the listed items are distributed over the training catalog.
--
-- `item_count_rows` has the columns `item_id` and `users`.
CREATE OR REPLACE MACRO cf_work.catalog_metrics(list_rows, item_count_rows, training_user_count) AS TABLE
WITH listing_counts AS (
    SELECT item_id, count(*) AS listing_count, count(*) FILTER (WHERE origin = 'hot') AS backfill_count
    FROM query_table(list_rows)
    GROUP BY item_id
),

item_exposures AS (
    SELECT
        users, coalesce(listing_count, 0) AS exposure, backfill_count,
        row_number() OVER (ORDER BY coalesce(listing_count, 0)) AS exposure_rank
    FROM query_table(item_count_rows)
    LEFT JOIN listing_counts USING (item_id)
)

SELECT
    avg((exposure > 0)::DOUBLE) AS coverage,
    sum(exposure * ln(1 + users)) / nullif(sum(exposure), 0) AS popularity,
    sum(exposure * -log2(greatest(users, 1) / training_user_count::DOUBLE)) / nullif(sum(exposure), 0) AS novelty,
    2 * sum(exposure_rank * exposure) / nullif(count(*) * sum(exposure), 0) - (count(*) + 1) / count(*) AS gini,
    sum(backfill_count) / sum(exposure) AS backfill_share
FROM item_exposures;

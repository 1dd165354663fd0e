-- One row per event, with its `occasion`. The events of one user, item and occasion are held out together.
--
-- With `count_repeats`, each time at which a user interacts with an item is a separate occasion. Otherwise a user-item
-- pair has a single occasion.
CREATE OR REPLACE MACRO cf_work.occasions(event_rows, count_repeats) AS TABLE
SELECT *, '' AS occasion FROM query_table(event_rows) WHERE NOT count_repeats
UNION ALL
SELECT
    *,
    chr(31) || coalesce(
        happened_at::VARCHAR, (row_number() OVER (PARTITION BY user_id, item_id ORDER BY arrival))::VARCHAR
    ) AS occasion
FROM query_table(event_rows)
WHERE count_repeats;

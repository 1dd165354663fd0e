-- One row per distinct id, with a key numbered from 0 in id order: integers by value, and then text.
--
-- `id_rows` has the columns `id` and `events`. `events` is 0 for a catalog item that has no event.
CREATE OR REPLACE MACRO cf_work.number_ids(id_rows) AS TABLE
WITH event_counts_by_id AS (SELECT id, sum(events)::BIGINT AS events FROM query_table(id_rows) GROUP BY id)

SELECT
    (row_number() OVER (ORDER BY try_cast(id AS BIGINT) NULLS LAST, id) - 1)::INTEGER AS id_key,
    id,
    events
FROM event_counts_by_id;

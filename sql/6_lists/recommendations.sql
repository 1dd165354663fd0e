-- One row per user and item of their top 10, computed on each read.
--
-- The LATERAL join lets a filter on `user_id` skip the other users. A CTE or a WHERE around that join would block the
-- filter pushdown. DuckDB does not push a filter that can raise an error into a view, and `user_id = 42` is such a
-- filter, because it casts each id to a number. DuckDB 1 cannot plan the join, so it gets a separate query.
--
-- The recursion scores one batch of users per iteration, so a LIMIT stops it early, and only one batch's contributions
-- are in memory. A row with a `key_limit` is a user, or in DuckDB 1 a batch, that has not been scored yet. Under the
-- join, the events are read before the recursion, because a scan inside it receives no filter from a join.
CREATE OR REPLACE VIEW recommendations AS
SELECT user_id, rank, item_id, score, origin
FROM query(
    CASE
        WHEN version() LIKE 'v1.%' THEN '
            WITH RECURSIVE listed_users AS MATERIALIZED (
                FROM cf_model.all_users() WHERE cf_model.neighborhood() <> ''rated''
            ),
            batches (first_key, key_limit, user_id, rank, item_id, score, origin) AS (
                SELECT 0::BIGINT, 16::BIGINT, NULL::VARCHAR, NULL::BIGINT, NULL::VARCHAR, NULL::FLOAT, NULL::VARCHAR
                UNION ALL (
                    WITH batch_users AS (
                        SELECT listed_users.* FROM listed_users, batches
                        WHERE user_key >= first_key AND user_key < key_limit
                    ),
                    batch_pairs AS (FROM cf_model.current_pairs(''batch_users''))
                    SELECT NULL, NULL, user_id, rank, item_id, score, origin
                    FROM batch_users JOIN cf_model.default_lists(''batch_users'', ''batch_pairs'') USING (user_key)
                    UNION ALL
                    SELECT key_limit, cf_work.next_key_limit(key_limit), NULL, NULL, NULL, NULL, NULL
                    FROM batches WHERE key_limit <= (SELECT max(user_key) FROM listed_users)
                )
            )
            FROM batches WHERE key_limit IS NULL'
        ELSE 'FROM (FROM cf_model.all_users() WHERE cf_model.neighborhood() <> ''rated'') AS listed_users, LATERAL (
            WITH RECURSIVE current_user_row AS NOT MATERIALIZED (
                SELECT listed_users.user_key AS user_key, listed_users.user_id AS user_id
            ),
            current_user_pairs AS MATERIALIZED (FROM cf_model.current_pairs(''current_user_row'')),
            batches (key_limit, rank, item_id, score, origin) AS (
                SELECT 16::BIGINT, NULL::BIGINT, NULL::VARCHAR, NULL::FLOAT, NULL::VARCHAR
                UNION ALL (
                    WITH batch_user AS (
                        SELECT listed_users.user_key AS user_key, listed_users.user_id AS user_id
                        FROM batches WHERE listed_users.user_key < key_limit
                    )
                    SELECT NULL, rank, item_id, score, origin
                    FROM cf_model.default_lists(''batch_user'', ''current_user_pairs'')
                    UNION ALL
                    SELECT cf_work.next_key_limit(key_limit), NULL, NULL, NULL, NULL
                    FROM batches WHERE listed_users.user_key >= key_limit
                )
            )
            FROM batches WHERE key_limit IS NULL
        )'
    END
);

COMMENT ON VIEW recommendations IS
'One row per user and item of their top 10, scored on each read. A LIMIT stops the scoring early. In DuckDB 2 and
later, a WHERE that compares user_id with text, such as user_id = ''42'', scores only those users.';

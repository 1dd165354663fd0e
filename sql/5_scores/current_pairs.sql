-- One row per requested user and item, from the current events. A new event therefore affects its user's list at once.
--
-- This merges the build's copy of the events, which is sorted by user, with the events stored since the build. An item
-- that is newer than the build gets a negative key. It has no neighbors, but it occupies a position in the history.
CREATE OR REPLACE MACRO cf_model.current_pairs(user_rows) AS TABLE
WITH new_user_events AS NOT MATERIALIZED (
    SELECT * FROM cf_work.events(after_load := cf_model.last_load_id())
    INNER JOIN query_table(user_rows) USING (user_id)
),

built_and_new_events AS (
    SELECT built.* FROM cf_model.built_events AS built
    -- Under a LATERAL join, DuckDB would run a SEMI JOIN on the product of all events and all users.
    INNER JOIN query_table(user_rows) USING (user_key)
    WHERE cf_model.last_load_id() > 0
    UNION ALL
    SELECT
        user_key,
        coalesce(item_key, -1 - dense_rank() OVER (PARTITION BY user_key ORDER BY item_id))::INTEGER AS item_key,
        rating, event, weight, happened_at,
        arrival + (1::BIGINT << 40) AS arrival
    FROM cf_work.with_basket_steps('new_user_events', cf_model.fit_for() = 'last')
    LEFT JOIN cf_model.item_keys USING (item_id)
)

SELECT * FROM cf_model.merge_events('built_and_new_events');

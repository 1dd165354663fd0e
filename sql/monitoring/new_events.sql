-- One row per event that was not in the last build, with its keys. An id that is unknown to the build gets a negative
-- key.
--
-- After `load --replace`, every row is newly stored, so the new events are those that are absent from the build's copy.
CREATE OR REPLACE MACRO cf_model.new_events() AS TABLE
WITH keyed_events AS NOT MATERIALIZED (
    SELECT
        coalesce(user_key, -1 - (md5_number(user_id) >> 66)::BIGINT) AS user_key,
        coalesce(item_key, -1 - (md5_number(item_id) >> 66)::BIGINT) AS item_key,
        event, weight, happened_at
    FROM cf_work.events(after_load := cf_model.last_load_id())
    LEFT JOIN cf_model.user_keys USING (user_id)
    LEFT JOIN cf_model.item_keys USING (item_id)
)

SELECT * FROM keyed_events WHERE cf_model.last_load_id() > 0
UNION ALL
SELECT keyed_events.* FROM keyed_events
ANTI JOIN cf_model.built_events AS built_event
    ON
        keyed_events.user_key = built_event.user_key AND keyed_events.item_key = built_event.item_key
        AND keyed_events.happened_at IS NOT DISTINCT FROM built_event.happened_at
WHERE cf_model.last_load_id() = 0;

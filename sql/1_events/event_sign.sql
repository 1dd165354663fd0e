-- The sign of an event type in this model: 0 for an impression, -1 for negative feedback, and otherwise 1.
--
-- --target and --event-weight override the default sign, except that an impression with weight 0 remains an impression.
-- The build caches the default sign of the most frequent types, which avoids a regex match in every row.
CREATE OR REPLACE MACRO cf_model.event_sign(event_name) AS
CASE
    WHEN event_name IS NULL OR NOT cf_model.has_event_signs() OR event_name = cf_model.target() THEN 1
    WHEN list_contains(map_keys(cf_model.event_weight()), event_name)
        THEN (
            map_extract_value(cf_model.event_weight(), event_name) <> 0 OR cf_work.default_event_sign(event_name) <> 0
        )::INTEGER
    WHEN list_contains(cf_model.cached_positive_events(), event_name) THEN 1
    WHEN list_contains(cf_model.cached_impressions(), event_name) THEN 0
    ELSE cf_work.default_event_sign(event_name)
END;

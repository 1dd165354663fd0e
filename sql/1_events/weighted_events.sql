-- One row per event that is not an impression, under --events and --event-weight.
--
-- Negative feedback has a negative weight. `kinds` is a bit mask of event types. Its lowest bit is set for the --target
-- event, or for every event if there is no target.
CREATE OR REPLACE MACRO cf_model.weighted_events(unweighted_rows) AS TABLE
WITH events_with_sign AS (SELECT *, cf_model.event_sign(event) AS event_sign FROM query_table(unweighted_rows)),

events_with_weight AS (
    SELECT
        user_key, item_key, happened_at, arrival, event_sign,
        CASE
            WHEN cf_model.target() IS NULL THEN 1
            ELSE coalesce(1 << (list_position(cf_model.event_kinds(), event) - 1), 0)
        END::INTEGER AS kinds,
        CASE WHEN cf_model.events() <> 'clicks' THEN rating END AS rating,
        CASE
            WHEN cf_model.events() = 'ratings' THEN NULL
            WHEN event_sign < 0 THEN -abs(weight)
            WHEN cardinality(cf_model.event_weight()) = 0 THEN weight
            ELSE weight * coalesce(map_extract_value(cf_model.event_weight(), event), 1)
        END AS weight
    FROM events_with_sign
    WHERE event_sign <> 0
)

SELECT
    user_key, item_key, rating, weight,
    (rating IS NOT NULL OR coalesce(weight > 0, FALSE))::INTEGER AS events,
    happened_at AS last_at,
    arrival,
    kinds,
    event_sign
FROM events_with_weight;

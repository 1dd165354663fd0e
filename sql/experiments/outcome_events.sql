-- One row per click of a user that has a timestamp, except those whose event type is an impression.
--
-- A return or a refund is not positive, and its revenue is negative whichever sign it was loaded with.
CREATE OR REPLACE MACRO cf_work.outcome_events() AS TABLE
WITH event_type_signs AS (
    SELECT event AS event_type, cf_work.default_event_sign(event) AS event_sign FROM clicks GROUP BY event
)

SELECT
    user_id, item_id, event, clicked_at,
    event_sign > 0 AND coalesce(weight, 1) > 0 AS is_positive,
    CASE WHEN event_sign < 0 OR weight < 0 THEN -abs(revenue::DOUBLE) ELSE revenue::DOUBLE END AS revenue
FROM clicks
INNER JOIN event_type_signs ON event IS NOT DISTINCT FROM event_type
WHERE user_id IS NOT NULL AND clicked_at IS NOT NULL AND event_sign <> 0;

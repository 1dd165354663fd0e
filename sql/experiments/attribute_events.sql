-- One row per event that is attributed to an impression.
CREATE OR REPLACE MACRO attribute_events(attribution_window := '7 days') AS TABLE
SELECT * FROM cf_work.last_touch_events('main.impressions', attribution_window);

COMMENT ON MACRO TABLE attribute_events IS
'The rows of the view attributed_events, for another attribution window.
Example: FROM attribute_events(attribution_window := INTERVAL 1 DAY)';

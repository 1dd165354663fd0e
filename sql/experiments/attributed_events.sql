-- One row per event that is attributed to an impression, within the default window.
CREATE OR REPLACE VIEW attributed_events AS
SELECT * FROM main.attribute_events();

COMMENT ON VIEW attributed_events IS
'One row per event that follows an impression of its item for its user within 7 days, with the latest such impression.
The revenue of a return or a refund is negative.';

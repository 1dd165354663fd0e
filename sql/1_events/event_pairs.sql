-- One row per event that is not an impression, with the columns of merge_events. This is the merged form of a user-item
-- pair that has a single event.
CREATE OR REPLACE MACRO cf_model.event_pairs(event_rows) AS TABLE
SELECT * EXCLUDE (event_sign) FROM cf_model.weighted_events(event_rows);

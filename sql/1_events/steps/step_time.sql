-- The time by which an interaction is ordered in its user's history. NULL is later than any time.
--
-- In a fitted model, an undated event that was loaded before the last dated one is imported history, so it is oldest.
CREATE OR REPLACE MACRO cf_model.step_time(event_time, load_order) AS
CASE
    WHEN cf_model.last_dated_arrival() > 0 AND event_time IS NULL AND load_order < cf_model.last_dated_arrival()
        THEN TIMESTAMP '1000-01-01'
    ELSE event_time
END;

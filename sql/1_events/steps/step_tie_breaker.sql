-- The order of interactions with an equal step_time. Those that are equal in this too form one step of the history.
--
-- In a fitted model, events with one timestamp are one step, so the order of the lines of a basket has no effect.
CREATE OR REPLACE MACRO cf_model.step_tie_breaker(event_time, load_order) AS
CASE WHEN cf_model.merges_ties() AND event_time IS NOT NULL THEN 0 ELSE load_order END;

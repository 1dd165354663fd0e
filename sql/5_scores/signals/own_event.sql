-- One row per history item, with a constant weight if it had a given event type and has not had the --target event.
--
-- There is one such signal for each event type other than the target, such as `own view`. `event_type_bit` is that
-- type's bit in `kinds`.
CREATE OR REPLACE MACRO cf_work.own_event(history, event_type_bit) AS TABLE
SELECT *, (1 - seen) * (floor(kinds / event_type_bit) - 2 * floor(kinds / event_type_bit / 2)) / 30 AS amount
FROM query_table(history);

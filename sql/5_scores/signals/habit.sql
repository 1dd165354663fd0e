-- One row per history item, weighted by the user's number of repeat events with it.
--
-- Dividing by 300 cancels the factor in the fitted `terms`, so the term is proportional to the logarithm of the event
-- count.
CREATE OR REPLACE MACRO habit_signal(history) AS TABLE
SELECT *, seen * greatest(events - 1, 0) / 300 AS amount
FROM query_table(history);

COMMENT ON MACRO TABLE habit_signal IS
'Items that the user returns to repeatedly. The term grows with the logarithm of the user''s event count for the item.
Signal: through=itself, needs=repeats.';

-- One row per history item. An item that has not had the --target event has a weight that decays with its age.
CREATE OR REPLACE MACRO warmth_signal(history) AS TABLE
SELECT *, (1 - seen) / (1 + 30 * age / half_life) AS amount
FROM query_table(history);

COMMENT ON MACRO TABLE warmth_signal IS
'Items the user viewed recently without converting. The weight decays with the time since the last event, and items
that had the target event get 0.
Signal: through=itself, needs=target.time.';

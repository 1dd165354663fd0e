-- One row per history item. Under --target, an item that has not had the target event is weighted by its event count.
CREATE OR REPLACE MACRO interest_signal(history) AS TABLE
SELECT *, (1 - seen) * events / user_items AS amount
FROM query_table(history);

COMMENT ON MACRO TABLE interest_signal IS
'Items the user viewed often without converting. The event count is divided by the length of the history, and items
that had the target event get 0.
Signal: through=itself, needs=target.';

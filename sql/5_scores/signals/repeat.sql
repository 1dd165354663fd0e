-- One row per history item. A seen item is weighted by its event count divided by the length of the history.
--
-- An item of a short history is more likely to be repeated. Only --repeats lists seen items.
CREATE OR REPLACE MACRO repeat_signal(history) AS TABLE
SELECT *, seen * events / user_items AS amount
FROM query_table(history);

COMMENT ON MACRO TABLE repeat_signal IS
'Items that the user has had before. The event count is divided by the length of the history.
Signal: through=itself, needs=repeats.';

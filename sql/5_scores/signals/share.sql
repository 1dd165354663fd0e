-- One row per history item. A seen item is weighted by the share of the user's steps, or baskets, that contain it.
CREATE OR REPLACE MACRO share_signal(history) AS TABLE
SELECT *, seen * events / user_steps / 10 AS amount
FROM query_table(history);

COMMENT ON MACRO TABLE share_signal IS
'Items that are in many of the user''s steps or baskets. The event count is divided by the number of steps.
Signal: through=itself, needs=repeats.order.';

-- One row per history item. A seen item is weighted by 0.7 for each step, or basket, since the user last had it.
CREATE OR REPLACE MACRO revisit_signal(history) AS TABLE
SELECT *, seen * pow(0.7, steps_back) / 30 AS amount
FROM query_table(history);

COMMENT ON MACRO TABLE revisit_signal IS
'Items that the user had in the last few steps or baskets. The weight decays by 0.7 with each one.
Signal: through=itself, needs=repeats.order.';

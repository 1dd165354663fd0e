-- One row per history item. A seen item has a constant weight, which its edge multiplies by its repurchase rate.
CREATE OR REPLACE MACRO repurchase_signal(history) AS TABLE
SELECT *, seen * 0.03 AS amount
FROM query_table(history);

COMMENT ON MACRO TABLE repurchase_signal IS
'Items of the user''s history that other users choose repeatedly. The rate comes from repurchase_edges.
Signal: through=repurchase, needs=repeats.';

-- One row per history item, weighted by recency. The neighbor table holds the items that usually follow it.
--
-- Unlike `next`, this signal has no time decay.
CREATE OR REPLACE MACRO sequence_signal(history) AS TABLE
SELECT *, CASE WHEN steps_back < 20 THEN 0.1 * pow(0.4, steps_back) / step_items ELSE 0 END AS amount
FROM query_table(history);

COMMENT ON MACRO TABLE sequence_signal IS
'Items that usually follow the user''s most recent items. The neighbors come from sequence_similarity.
Signal: through=sequence, needs=order, offered=last.';

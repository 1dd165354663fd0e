-- One row per history item, with a uniform weight.
--
-- This signal scores the items that users with a similar history chose recently. It uses its own neighbor table, which
-- fresh_similarity.sql defines.
CREATE OR REPLACE MACRO fresh_signal(history) AS TABLE
SELECT * FROM neighbors_signal(history);

COMMENT ON MACRO TABLE fresh_signal IS
'Items that similar users chose recently. Every positive interaction has equal weight, and the neighbors come from
fresh_similarity.
Signal: through=fresh, needs=time.';

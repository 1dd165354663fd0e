-- One row per history item, with a uniform weight. This signal is standard item-based collaborative filtering.
--
-- A history signal adds the column `amount`, the history weight, to each row of `history`. A user's weights should sum
-- to about 1.
CREATE OR REPLACE MACRO neighbors_signal(history) AS TABLE
SELECT *, 1 / user_items AS amount
FROM query_table(history);

COMMENT ON MACRO TABLE neighbors_signal IS
'Items similar to those in the user''s history. Every positive interaction has equal weight.
Signal: through=neighbors.';

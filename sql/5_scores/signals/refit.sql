-- One row per history item, with a uniform weight. The neighbor table holds the largest weights of the measure `refit`.
--
-- A regression divides the weight among correlated items, so five parts of one series do not count five times. This
-- gains little on a log with timestamps, so there only `tune` tries it.
CREATE OR REPLACE MACRO refit_signal(history) AS TABLE
SELECT *, 1 / user_items AS amount
FROM query_table(history);

COMMENT ON MACRO TABLE refit_signal IS
'Items that a regression predicts from the user''s history. Every positive interaction has equal weight, and the
neighbors come from refit_similarity.
Signal: through=refit, offered=untimed.';

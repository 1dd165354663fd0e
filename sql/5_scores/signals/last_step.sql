-- One row per history item, with a constant weight for the seen items of the latest step.
CREATE OR REPLACE MACRO last_step_signal(history) AS TABLE
SELECT *, seen * (steps_back = 0)::INTEGER / 10 AS amount
FROM query_table(history);

COMMENT ON MACRO TABLE last_step_signal IS
'Items of the user''s latest step or basket.
Signal: through=itself, needs=repeats.order.';

-- One row per history item, with a total weight of 1 for the latest step and 0 for the others.
--
-- This signal is the trend at the time of the user's latest positive interaction, so it predicts how a past session
-- continued. With `through=time`, the candidates are the popular items of that time bucket, not the item's neighbors.
CREATE OR REPLACE MACRO moment_signal(history) AS TABLE
SELECT *, (steps_back = 0)::INTEGER / step_items AS amount
FROM query_table(history);

COMMENT ON MACRO TABLE moment_signal IS
'Items popular when the user was last active. Popularity is counted in the time bucket of the user''s latest positive
interaction.
Signal: through=time, needs=time, offered=last.';

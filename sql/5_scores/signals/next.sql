-- One row per history item, weighted so that this signal predicts the next item of the current session.
--
-- Each step has 0.2 times the weight of the following one, and decays twice as fast as the trend, so the signal
-- vanishes after a session ends. A few candidates receive most of the contributions, and the factor 0.1 keeps the
-- logarithm in `terms` from compressing their differences.
CREATE OR REPLACE MACRO next_signal(history) AS TABLE
SELECT
    *,
    CASE WHEN steps_back < 10 THEN 0.1 * pow(0.2, steps_back) * pow(0.5, 2 * age / half_life) / step_items ELSE 0 END AS amount
FROM query_table(history);

COMMENT ON MACRO TABLE next_signal IS
'Items that recently followed those in the current session. The neighbors come from next_similarity.
Signal: through=next, needs=time, offered=sessions.';

-- A history item's share of a total weight of 1, if each step has `step_decay` times the weight of the following one.
--
-- The items of a step share its weight equally. Steps from the 50th back are negligible, and are skipped for speed.
CREATE OR REPLACE MACRO cf_work.step_share(step_decay, later_steps, step_size, step_count) AS
CASE
    WHEN later_steps < 50 THEN pow(step_decay, later_steps) * (1 - step_decay) / (1 - pow(step_decay, step_count)) / step_size
    ELSE 0
END;

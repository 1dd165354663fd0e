-- One row per user and item with a positive interaction. A history signal reads these rows as `history`.
--
-- `relative_weight` is the interaction's value divided by the user's mean value. It is 1 without --event-weight.
CREATE OR REPLACE MACRO cf_model.positive_history(history_rows) AS TABLE
SELECT
    user_key, item_key, steps_back, age, time_bucket, events, kinds, is_seen::INTEGER AS seen, user_items,
    step_items, user_steps, in_session, session_items, cf_model.trend_half_life() AS half_life,
    CASE cf_model.value() WHEN 'binary' THEN 1 ELSE value * user_items / user_total END AS relative_weight
FROM query_table(history_rows)
WHERE liked;

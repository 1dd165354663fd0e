-- One row per user and item with a positive interaction, with its history weight (`amount`).
--
-- The weight is the interaction's value, which is usually 1. --history-decay and --half-life down-weight older items.
CREATE OR REPLACE MACRO cf_model.weighted_history(history_rows) AS TABLE
SELECT
    user_key,
    item_key AS source_key,
    CASE cf_model.history_decay() WHEN 1 THEN 1 ELSE pow(cf_model.history_decay(), steps_back) END
    * CASE cf_model.half_life() WHEN 0 THEN 1 ELSE pow(0.5, age / cf_model.half_life()) END AS recency,
    value * recency AS amount
FROM query_table(history_rows)
WHERE liked;

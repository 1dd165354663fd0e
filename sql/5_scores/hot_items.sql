-- One row per item with a positive interaction, most popular first. A fitted model orders them by its base signal.
CREATE OR REPLACE VIEW hot_items AS
SELECT
    coalesce(cold_position, hot_rank) AS rank, item_id, users, hot_count,
    CASE WHEN cf_model.is_fitted() THEN coalesce(share, 0) ELSE heat END AS heat
FROM cf_model.item_ranks
LEFT JOIN (SELECT item_key, cold_position FROM cf_model.item_scores) USING (item_key)
LEFT JOIN (SELECT item_key, share FROM cf_model.item_signals WHERE signal = cf_model.base_signal()) USING (item_key)
WHERE hot_rank IS NOT NULL
ORDER BY rank;

COMMENT ON VIEW hot_items IS
'One row per item with a positive interaction, in the order of a new user''s list. hot_count is the popularity under
--hot-by and --hot-window. heat is hot_count divided by its maximum or, in a fitted model, the base signal (trend or
popularity) divided by its maximum.';

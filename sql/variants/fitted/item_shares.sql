-- One row per item signal and item, with the item's strength divided by the signal's maximum (`share`). `build` stores
-- it as `item_signals`.
CREATE OR REPLACE MACRO cf_model.item_shares(strength_rows) AS TABLE
SELECT signal, item_key, (strength / max(abs(strength)) OVER (PARTITION BY signal))::FLOAT AS share
FROM query_table(strength_rows)
INNER JOIN cf_model.item_keys USING (item_id)
WHERE strength <> 0;

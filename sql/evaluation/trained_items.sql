-- One row per item that has an event in the training set of the current backtest.
CREATE OR REPLACE MACRO cf_work.trained_items() AS TABLE
SELECT item_key FROM cf_model.item_keys WHERE events > 0;

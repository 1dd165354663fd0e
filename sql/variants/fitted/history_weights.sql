-- One row per user, history signal and history item with a nonzero `amount`. `weight` is the signal's weight in the set
-- that applies to the user, and `source_key` is the item's row in the signal's neighbor table (`through`).
--
-- `history_signals` is generated: it is the UNION ALL of the history signals that the fit selected.
CREATE OR REPLACE MACRO cf_model.history_weights(history_rows) AS TABLE
WITH positive_history_items AS NOT MATERIALIZED (SELECT * FROM cf_model.positive_history(history_rows)),

unfiltered_history_weights AS NOT MATERIALIZED (
    SELECT
        user_key, item_key AS history_item_key, signal, through,
        cf_work.choose_by_session(session_items > 0, weight, session_weight) AS weight,
        cf_work.scale_history_weight(amount, relative_weight, through IN ('itself', 'repurchase')) AS amount,
        CASE WHEN through = 'time' AND item_key >= 0 THEN time_bucket ELSE item_key END AS source_key
    FROM cf_model.history_signals('positive_history_items')
    INNER JOIN cf_model.signal_weights ON signal = name
)

SELECT * FROM unfiltered_history_weights WHERE weight <> 0 AND amount <> 0;

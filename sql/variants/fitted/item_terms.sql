-- One row per item and item signal, with the term that the signal adds to the score of a returning user (`term`), of a
-- session, and of a user without a history (`cold_term`). A term is NULL if its weight is 0.
--
-- The term is logarithmic in `share`, and flattens below 1% of the maximum strength.
CREATE OR REPLACE MACRO cf_model.item_terms() AS TABLE
SELECT
    item_key,
    signal,
    ln(1 + 100 * share::DOUBLE) AS unweighted,
    nullif(weight, 0) * unweighted AS term,
    nullif(session_weight, 0) * unweighted AS session_term,
    nullif(new_user_weight, 0) * unweighted AS cold_term
FROM cf_model.item_signals
LEFT JOIN cf_model.signal_weights ON signal = name;

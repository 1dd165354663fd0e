-- One row per signal of a fitted model, by descending absolute weight. A plain model has no rows.
CREATE OR REPLACE VIEW signals AS
SELECT name, weight, about, session_weight, new_user_weight
FROM cf_model.signal_weights
ORDER BY abs(weight) DESC, abs(session_weight) DESC, name;

COMMENT ON VIEW signals IS
'One row per signal of a fitted model, with its description and its weights from the last build: for a returning user
(weight), for a session or cart, and for a new user.';

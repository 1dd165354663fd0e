-- One row per row of the table `pair_table`, in its order. The score is NULL for an item that no list could contain.
--
-- The CTE names start with cf_, so that they cannot shadow that table.
CREATE OR REPLACE MACRO score_pairs(pair_table, with_signals := FALSE) AS TABLE
WITH cf_input_pairs AS MATERIALIZED (
    SELECT
        row_number() OVER () AS line,
        cf_work.as_id(pairs.user_id) AS user_id, cf_work.as_id(pairs.item_id) AS item_id
    FROM query_table(cf_model.require_capabilities(pair_table, ['lists'], FALSE)) AS pairs
),

cf_input_ids AS (SELECT user_id FROM cf_input_pairs WHERE user_id IS NOT NULL),

cf_requested_users AS MATERIALIZED (SELECT * FROM cf_model.key_users('cf_input_ids')),

cf_histories AS MATERIALIZED (SELECT * FROM cf_model.histories('cf_requested_users')),

cf_keyed_pairs AS MATERIALIZED (
    SELECT line, user_key, item_key
    FROM cf_input_pairs
    INNER JOIN cf_requested_users USING (user_id)
    INNER JOIN cf_model.item_keys USING (item_id)
),

cf_pair_terms AS (SELECT * FROM cf_model.pair_signal_terms('cf_requested_users', 'cf_histories', 'cf_keyed_pairs'))

SELECT COLUMNS(CASE WHEN with_signals THEN '^(user_id|item_id|score|signals)$' ELSE '^(user_id|item_id|score)$' END)
FROM cf_input_pairs
LEFT JOIN cf_model.scored_pairs('cf_pair_terms') USING (line)
ORDER BY line;

COMMENT ON MACRO TABLE score_pairs IS
'The ranking score for each row of a named table with user_id and item_id: user_id, item_id, score. with_signals adds
the column signals, a map of the terms that sum to the score.
Example: FROM score_pairs(''candidates'')';

-- One row per user and positive history item that may be recommended again. A plain model lists these first.
--
-- `repeat_count` is the user's event count for the item or, if the model uses weights, the total weight. `score` is
-- that count under --boost. Among equal scores, the latest item comes first.
CREATE OR REPLACE MACRO cf_model.repeat_candidates(history_rows, allowed_rows) AS TABLE
SELECT
    user_key, item_key,
    CASE
        WHEN cardinality(cf_model.event_weight()) > 0 OR cf_model.value() LIKE '%weight' THEN coalesce(weight, events)
        ELSE events
    END::FLOAT AS repeat_count,
    cf_work.boosted(repeat_count, boost_factor, FALSE)::FLOAT AS score,
    'repeat' AS origin,
    row_number() OVER (
        PARTITION BY user_key ORDER BY score DESC, repeat_count DESC, last_at DESC NULLS FIRST, tie_rank
    ) AS rank
FROM query_table(history_rows)
INNER JOIN query_table(allowed_rows) USING (item_key)
WHERE liked AND is_seen AND NOT cf_model.is_fitted();

-- One row per user and candidate. The score is the sum of the signals' terms plus the user-independent `item_term`.
--
-- `score` is NULL for an item without neighbor contributions. Such a row comes from the backfill or from the history,
-- which `hot_score` and `seen` identify. recommendation_lists applies `boost_factor`.
CREATE OR REPLACE MACRO cf_model.scores(term_rows) AS TABLE
SELECT
    user_key, item_key, tie_rank, sum(term) + item_term AS score,
    sum(hot_score) AS hot_score, sum(seen) AS seen, boost_factor
FROM query_table(term_rows)
GROUP BY user_key, item_key, tie_rank, item_term, boost_factor;

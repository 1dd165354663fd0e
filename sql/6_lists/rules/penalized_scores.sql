-- One row per candidate, with its penalized score (`strength`): each of the `preceding_count` candidates of the same category
-- removes the fraction `penalty_rate` of it.
--
-- A fitted score is a log-odds, so the penalty applies to the odds. A plain model's backfill has negative scores, and
-- stays below the positive scores in a separate `tier`.
CREATE OR REPLACE MACRO cf_model.penalized_scores(candidate_rows) AS TABLE
SELECT
    *,
    CASE WHEN (cf_model.is_fitted() AND is_scored) OR score > 0 THEN 1 ELSE 2 END AS tier,
    CASE
        WHEN cf_model.is_fitted() AND is_scored THEN exp(score::DOUBLE)
        WHEN score > 0 THEN score::DOUBLE
        ELSE -1 / score::DOUBLE
    END * pow(1 - penalty_rate, preceding_count) AS strength
FROM query_table(candidate_rows);

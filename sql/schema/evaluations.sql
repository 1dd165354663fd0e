-- One row per run of `evaluate` and model or baseline. docs/reference/formulas.md defines the metrics.
CREATE TABLE IF NOT EXISTS evaluations (
    name VARCHAR,
    precision DOUBLE, recall DOUBLE, f1 DOUBLE, hit_rate DOUBLE, mrr DOUBLE, map DOUBLE, ndcg DOUBLE,
    new_precision DOUBLE, pooled_precision DOUBLE, pooled_recall DOUBLE, test_coverage DOUBLE,
    coverage DOUBLE, popularity DOUBLE, novelty DOUBLE, gini DOUBLE, diversity DOUBLE, backfill_share DOUBLE,
    rmse DOUBLE, mae DOUBLE,
    users_tested BIGINT, users_cold BIGINT, users_skipped BIGINT,
    -- The 95% confidence interval of `metric` is its value plus or minus `margin`. `gain` is relative to the best
    -- baseline.
    metric VARCHAR, margin DOUBLE, best_baseline VARCHAR, gain DOUBLE, gain_low DOUBLE, gain_high DOUBLE,
    verdict VARCHAR,
    n INTEGER, settings VARCHAR, split VARCHAR, run INTEGER, evaluated_at TIMESTAMP,
    -- These are the values of `metric` for users with training events, and for users without any.
    for_known DOUBLE, for_cold DOUBLE
);

COMMENT ON TABLE evaluations IS
'One row per run of evaluate and model or baseline, with its metrics and settings.';

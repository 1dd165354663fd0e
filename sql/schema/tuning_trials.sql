-- One row per run of `tune` and trial. `score` is the value of `metric` on the validation split.
CREATE TABLE IF NOT EXISTS tuning_trials (
    trial INTEGER, score DOUBLE, coverage DOUBLE, similarity VARCHAR, settings VARCHAR, seconds DOUBLE,
    metric VARCHAR, n INTEGER, run INTEGER, tuned_at TIMESTAMP
);

COMMENT ON TABLE tuning_trials IS
'One row per run of tune and trial, with the trial''s settings and its score on the validation split.';

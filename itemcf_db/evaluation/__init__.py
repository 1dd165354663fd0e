"""Offline evaluation and tuning: the ordinary build, on a scratch database that contains only the training events.

`splits` defines the folds, `scratch` opens a database for each, `holdout` derives its ground truth, and `backtest`
builds and scores models on it. `evaluator` and `tuner` implement `evaluate` and `tune` with those steps.

`experiments` is the online counterpart, and needs no scratch database.
"""

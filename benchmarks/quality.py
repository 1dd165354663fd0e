"""The accuracy of the lists. `tune` selects its settings without reading the events that `evaluate` tests on."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import duckdb
import pandas as pd

from benchmarks import peers
from benchmarks.databases import PLAIN_OPTIONS, load_public_events, reset_database
from benchmarks.datasets import GLOBO, ONLINE_RETAIL, get_public_path
from benchmarks.formatting import format_table
from itemcf_db import Recommender


class TuningTask(NamedTuple):
    """One model is tuned on the first of `splits`, as overridden by `tune_options`, and evaluated on all of them."""

    file: str
    tune_options: dict[str, Any]
    metrics: tuple[str, ...]
    splits: dict[str, dict[str, Any]]  # The options of `evaluate`, by label.


# These are six consecutive test periods, after twelve days of training events.
NEWS_SPLIT = {"n": 5, "metric": "mrr", "folds": 6, "cutoff": "2017-10-13T12:00"}
NEWS_TASKS: dict[str, dict[str, Any]] = {
    "The last click, with `--fit-for last`": {"n": 5, "metric": "mrr", "split": "last", "fit_for": "last"},
    "Within a visit, the next hour": {**NEWS_SPLIT, "horizon": "1h", "replay": "visit"},
    "Returning readers, the next 3 hours": {**NEWS_SPLIT, "horizon": "3h", "cold": False},
}
TUNING_TASKS = {
    "Gowalla": TuningTask(
        file="gowalla/train.csv",
        tune_options={"trials": 40},
        metrics=("recall", "ndcg"),
        splits={"the given split": {"n": 20, "test": "gowalla/test.csv"}},
    ),
    "ML-1M": TuningTask(
        file="ml-1m/liked_with_time.dat.gz",
        tune_options={"trials": 60},
        metrics=("ndcg",),
        splits={"ratings from 4, random 80/20": {"split": "random"}},
    ),
}
TUNE_TIMEOUT_SECONDS = 1e9  # With a timeout that can expire, the result would depend on the machine's speed.
RANDOM_SPLIT_DATASETS = {
    "MovieTweetings": "movietweetings/ratings.dat",
    "ML-100K": "ml-100k/u.data",
    "Last.fm": "lastfm/user_artists.dat",
    "Online Retail": ONLINE_RETAIL,
    "ML-1M": "ml-1m/ratings.dat",
    "Gowalla": "gowalla/train.csv",
}


def run_tuned(task_names: Sequence[str] = tuple(TUNING_TASKS)) -> str:
    rows = []
    for task_name in task_names:
        for row in _tune_and_evaluate(task_name):
            rows.append(row)
            print(*row, sep=" | ", flush=True)
    return format_table(["task", "metric", "tuned", "best baseline", "gain, 95% interval", "trials", "settings"], rows)


def run_news() -> str:
    rows = []
    with load_public_events(GLOBO) as recommender:
        for label, options in NEWS_TASKS.items():
            results = recommender.evaluate(**options).set_index("name")
            model_row = results.loc["model"]
            baseline = model_row["best_baseline"]
            baseline_cell = f"{results.loc[baseline, 'mrr']:.4f} ({baseline})"
            rows.append([label, f"{model_row['mrr']:.4f}", baseline_cell, format_gain_interval(model_row)])
    return format_table(["Globo, mrr@5", "the fitted score", "best baseline", "gain, 95% interval"], rows)


def run_defaults(dataset_names: Sequence[str] = tuple(RANDOM_SPLIT_DATASETS)) -> str:
    """Treat each pair as a click and hold out a random 20%. Only known users are tested, and there is no backfill."""
    rows = []
    for dataset in dataset_names:
        with load_public_events(RANDOM_SPLIT_DATASETS[dataset]) as recommender:
            pairs = recommender.sql("SELECT user_id, item_id FROM feedback ORDER BY ALL")
        test = pairs.sample(frac=0.2, random_state=0)
        train = pairs.drop(test.index)
        test = test[test["user_id"].isin(train["user_id"])]
        with Recommender() as recommender:
            recommender.load_clicks(train)
            recommender.build(**PLAIN_OPTIONS, backfill=False)
            itemcf_lists = recommender.recommend_all()
        peer_lists = peers.recommend_all("implicit", train, k=19)  # implicit's default K of 20 includes the item.
        rows.append([dataset, f"{compute_ndcg(itemcf_lists, test):.4f}", f"{compute_ndcg(peer_lists, test):.4f}"])
    return format_table(["ndcg@10", "`balanced`", "implicit's default cosine"], rows)


def compute_ndcg(lists: pd.DataFrame, ground_truth: pd.DataFrame) -> float:
    """Return ndcg@10, as computed by the macro `ranking_metrics`."""
    database = reset_database()
    Recommender(database).close()  # This installs the macros.
    with duckdb.connect(database) as client:
        client.register("lists", lists).register("truth", ground_truth)
        return client.sql("SELECT ndcg FROM ranking_metrics('lists', 'truth')").fetchall()[0][0]


def format_metrics(result_row: pd.Series, metrics: Sequence[str]) -> str:
    return " / ".join(f"{result_row[metric]:.4f}" for metric in metrics)


def format_gain_interval(result_row: pd.Series) -> str:
    return f"{result_row['gain_low']:+.4f} to {result_row['gain_high']:+.4f}"


def _tune_and_evaluate(task_name: str) -> Iterator[list[object]]:
    """Yield one table row per split of the task."""
    task = TUNING_TASKS[task_name]
    splits = {label: _resolve_test_path(options) for label, options in task.splits.items()}
    tune_options = next(iter(splits.values())) | task.tune_options
    with load_public_events(task.file) as recommender:
        trials = recommender.tune(**tune_options, timeout=TUNE_TIMEOUT_SECONDS)
        for label, options in splits.items():
            results = recommender.evaluate(**options).set_index("name")  # It inherits the tuned model's settings.
            model_row = results.loc["model"]
            baseline = model_row["best_baseline"]
            yield [
                f"{task_name}, {label}",
                " / ".join(f"{metric}@{model_row['n']}" for metric in task.metrics),
                format_metrics(model_row, task.metrics),
                f"{format_metrics(results.loc[baseline], task.metrics)} ({baseline})",
                format_gain_interval(model_row),
                len(trials),
                f"`{trials['settings'][0]}`",
            ]


def _resolve_test_path(options: dict[str, Any]) -> dict[str, Any]:
    if "test" not in options:
        return options
    return options | {"test": get_public_path(options["test"])}

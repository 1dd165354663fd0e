"""An untuned `evaluate` on a split by time, and implicit's models on the same split with the same metric SQL."""

import os
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits
lazy from implicit.als import AlternatingLeastSquares
lazy from implicit.nearest_neighbours import BM25Recommender, CosineRecommender

from benchmarks import peers
from benchmarks.databases import PLAIN_OPTIONS, load_public_events
from benchmarks.datasets import GLOBO, ONLINE_RETAIL
from benchmarks.formatting import format_table
from benchmarks.quality import compute_ndcg
from itemcf_db import Recommender
from itemcf_db.evaluation import splits
from itemcf_db.evaluation.backtest import Backtest, BacktestOptions
from itemcf_db.evaluation.scratch import open_scratch
from itemcf_db.options.evaluation import SplitOptions
from itemcf_db.options.rules import ListRules


class TimedDataset(NamedTuple):
    file: str
    split_options: dict[str, str]


class SplitFrames(NamedTuple):
    training_pairs: pd.DataFrame
    ground_truth: pd.DataFrame


TIMED_DATASETS = {
    "Online Retail": TimedDataset(ONLINE_RETAIL, {}),
    "MovieTweetings": TimedDataset("movietweetings/ratings.dat", {}),
    "ml-latest-small": TimedDataset("ml-latest-small/ratings.csv", {}),
    "ML-100K": TimedDataset("ml-100k/u.data", {}),
    "ML-1M": TimedDataset("ml-1m/liked_with_time.dat.gz", {}),
    "Amazon Electronics": TimedDataset("amazon-electronics/ratings_Electronics.csv", {}),
    "Globo": TimedDataset(GLOBO, {"cutoff": "2017-10-13T12:00", "horizon": "3h"}),
}
# The models have implicit's default hyperparameters. The lambdas keep the imports lazy.
PEER_MODEL_FACTORIES = {
    "implicit cosine": lambda: CosineRecommender(),
    "implicit BM25": lambda: BM25Recommender(),
    "implicit ALS": lambda: AlternatingLeastSquares(random_state=0, num_threads=os.cpu_count()),
}


def run_backtest(dataset_names: Sequence[str] = tuple(TIMED_DATASETS)) -> str:
    header = ["ndcg@10", "users (new)", "the default", "`balanced`", "trending", "popular", *PEER_MODEL_FACTORIES]
    return format_table(header, [_evaluate_dataset(name) for name in dataset_names])


def _evaluate_dataset(name: str) -> list[str]:
    dataset = TIMED_DATASETS[name]
    with load_public_events(dataset.file) as recommender:
        default_results = recommender.evaluate(**dataset.split_options).set_index("name")
        plain_results = recommender.evaluate(**dataset.split_options, **PLAIN_OPTIONS).set_index("name")
        split = _fetch_split(recommender, dataset.split_options)
    tested_users = split.ground_truth["user_id"].unique()
    tested_count = default_results.loc["model", "users_tested"]
    cold_count = default_results.loc["model", "users_cold"]
    assert len(tested_users) == tested_count, f"The peers get {len(tested_users)} users; `evaluate` has {tested_count}."

    scores = [default_results.loc["model", "ndcg"], *plain_results.loc[["model", "trending", "popular"], "ndcg"]]
    with threadpool_limits(1, "blas"):  # ALS uses its own threads.
        for create_model in PEER_MODEL_FACTORIES.values():
            lists = _recommend_with_peer(create_model(), split.training_pairs, tested_users)
            scores.append(compute_ndcg(lists, split.ground_truth))
    cells = [f"**{score:.4f}**" if score == max(scores) else f"{score:.4f}" for score in scores]
    return [name, f"{tested_count:,} ({cold_count / tested_count:.0%})", *cells]


def _fetch_split(recommender: Recommender, split_options: dict[str, str]) -> SplitFrames:
    """Return the fold that `evaluate` tests on with `split_options`."""
    with recommender._begin_call("info", {}) as (db, run):
        split = splits.choose_split(db, SplitOptions.from_options(split_options))
        options = BacktestOptions(split=split, list_length=peers.LIST_LENGTH, rules=ListRules(), run=run)
        with open_scratch(db) as scratch:
            (fold,) = splits.create_test_folds(scratch, split, allow_repeats=False)
            holdout = Backtest(scratch, fold, options).holdout
            return SplitFrames(
                scratch.db.fetch_frame("SELECT user_id, item_id, liked FROM feedback ORDER BY ALL"),
                scratch.db.fetch_frame(t"SELECT user_id, item_id FROM {holdout.ground_truth}"),
            )


def _recommend_with_peer(model: Any, training_pairs: pd.DataFrame, users: Sequence[str]) -> pd.DataFrame:
    """Fit `model` on the positive pairs, and return lists of unseen items, backfilled with the most popular ones."""
    matrix, user_ids, item_ids = peers.encode_interactions(training_pairs[training_pairs["liked"]])
    with warnings.catch_warnings(action="ignore"):
        model.fit(matrix, show_progress=False)
    popular_indices = np.argsort(-matrix.getnnz(axis=0), kind="stable").tolist()
    histories = training_pairs[training_pairs["user_id"].isin(users)]
    history_indices = pd.Series(item_ids.get_indexer(histories["item_id"]))
    seen_indices_by_user = history_indices.groupby(histories["user_id"].to_numpy()).agg(set).to_dict()
    item_id_by_index = item_ids.tolist()

    rows = []
    for user_id, user_index in zip(users, user_ids.get_indexer(users), strict=True):
        seen_indices = seen_indices_by_user.get(user_id, set())
        fetch_length = min(peers.LIST_LENGTH + len(seen_indices), len(item_id_by_index))
        candidates = []
        if user_index >= 0:
            recommended_indices, _ = model.recommend(
                user_index, matrix[user_index], N=fetch_length, filter_already_liked_items=False
            )
            candidates = recommended_indices.tolist()
        candidates += popular_indices[:fetch_length]
        unseen_indices = [index for index in dict.fromkeys(candidates) if index not in seen_indices]
        for rank, index in enumerate(unseen_indices[: peers.LIST_LENGTH], 1):
            rows.append((user_id, rank, item_id_by_index[index]))
    return pd.DataFrame(rows, columns=["user_id", "rank", "item_id"])

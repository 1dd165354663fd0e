"""The default model's `build` and all lists on loaded events, beside a plain model and implicit's ALS."""

import os
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits
lazy from implicit.als import AlternatingLeastSquares

from benchmarks import datasets, peers
from benchmarks.formatting import format_duration, format_ratio, format_table
from benchmarks.timing import measure_time
from itemcf_db import Recommender

SOURCES: dict[str, Callable[[], Path]] = {
    "Online Retail": partial(datasets.get_public_path, datasets.ONLINE_RETAIL),
    "ML-1M": partial(datasets.get_public_path, "ml-1m/liked_with_time.dat.gz"),
    "Globo": partial(datasets.get_public_path, datasets.GLOBO),
    "20M": partial(datasets.ensure_timed_parquet, "20M"),
}


def run_default_model(dataset_names: Sequence[str] = tuple(SOURCES)) -> str:
    rows = []
    for dataset in dataset_names:
        source = SOURCES[dataset]()
        with Recommender() as recommender:
            load_events = recommender.load_ratings if dataset == "ML-1M" else recommender.load_clicks
            load_events(source)
            pairs = recommender.sql("SELECT user_id, item_id FROM feedback WHERE liked")
            seconds = {}
            for similarity in ("balanced", "auto"):
                job = partial(_build_and_recommend, recommender, similarity)
                job()  # This warm-up compiles the kernels of this model's signals.
                seconds[similarity] = measure_time(job)
        als_seconds = measure_time(partial(_fit_and_recommend_als, pairs))
        durations = map(format_duration, (seconds["auto"], seconds["balanced"], als_seconds))
        ratios = map(format_ratio, (seconds["auto"] / seconds["balanced"], als_seconds / seconds["auto"]))
        rows.append([dataset, *durations, *ratios])
    header = ["data, with times", "default", "`balanced`", "implicit ALS", "time over `balanced`", "speed over ALS"]
    return format_table(header, rows)


def _build_and_recommend(recommender: Recommender, similarity: str) -> None:
    recommender.build(similarity=similarity)
    recommender.recommend_all(n=peers.LIST_LENGTH)


def _fit_and_recommend_als(pairs: pd.DataFrame) -> None:
    matrix = peers.encode_interactions(pairs).matrix
    with threadpool_limits(1, "blas"), warnings.catch_warnings(action="ignore"):  # ALS uses its own threads.
        model = AlternatingLeastSquares(random_state=0, num_threads=os.cpu_count())
        model.fit(matrix, show_progress=False)
    model.recommend(np.arange(matrix.shape[0]), matrix, N=peers.LIST_LENGTH)

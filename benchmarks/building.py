"""The cost of `build`: with a fitted score, after an incremental load, and on a local cluster."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import duckdb
lazy from distributed import LocalCluster

from benchmarks import datasets
from benchmarks.databases import (
    MODEL_OPTIONS,
    copy_database,
    ensure_built_database,
    ensure_loaded_database,
    move_to_cache,
    reset_database,
)
from benchmarks.formatting import format_duration, format_ratio, format_table
from benchmarks.timing import Cost, call_in_subprocess, measure_median_time, measure_time, read_peak_megabytes
from itemcf_db import Recommender


def run_fitted_builds(dataset_names: Sequence[str] = ("Globo", "20M", "100M")) -> str:
    rows = []
    for dataset in dataset_names:
        costs = {}
        for model in MODEL_OPTIONS:
            warmup_database = ensure_built_database("1M", model)
            database = copy_database(ensure_loaded_database(dataset))
            costs[model] = call_in_subprocess(_measure_first_build, database, model, warmup_database)
            move_to_cache(database, dataset, model)
        rows.append([dataset, *costs.values(), format_ratio(costs["default"].seconds / costs["plain"].seconds)])
    header = ["data, with times", "`build --similarity balanced`", "`build`", "time over the plain build"]
    return format_table(header, rows)


def _measure_first_build(database: Path, model: str, warmup_database: Path) -> Cost:
    with Recommender(copy_database(warmup_database, "warm")) as recommender:
        recommender.build()  # This warm-up inherits the stored settings, so it loads the same modules and kernels.
    with Recommender(database) as recommender:
        seconds = measure_time(partial(recommender.build, **MODEL_OPTIONS[model]))
        return Cost(seconds, read_peak_megabytes())


def run_later_builds(dataset_names: Sequence[str] = ("20M",)) -> str:
    """Load and build 99% of the events, then the last 1%. The measure `none` isolates the steps before the pairs."""
    rows = []
    for dataset in dataset_names:
        events = duckdb.read_parquet(str(datasets.ensure_timed_parquet(dataset))).to_arrow_table()
        initial_count = len(events) * 99 // 100
        batches = [events.slice(0, initial_count), events.slice(initial_count)]
        for similarity in ("none", "balanced"):
            durations = []
            with Recommender(reset_database()) as recommender:
                for batch in batches:
                    durations.append(measure_time(partial(recommender.load_clicks, batch)))
                    durations.append(measure_time(partial(recommender.build, similarity=similarity)))
            rows.append([dataset, f"`{similarity}`", *map(format_duration, durations)])
    header = ["data", "`--similarity`", "first `load`", "first `build`", "`load` of 1% more", "`build`"]
    return format_table(header, rows)


def run_cluster(dataset_names: Sequence[str] = ("ML-1M", "20M")) -> str:
    rows = []
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        for dataset in dataset_names:
            with Recommender(copy_database(ensure_built_database(dataset, "default"))) as recommender:
                for similarity in ("cosine", "auto"):
                    build_on_threads = partial(recommender.build, similarity=similarity)
                    build_on_cluster = partial(build_on_threads, scheduler=cluster.scheduler_address)
                    if dataset == dataset_names[0]:
                        build_on_cluster()  # This warm-up loads the kernels in the workers.
                    durations = [measure_median_time(build, 3) for build in (build_on_threads, build_on_cluster)]
                    rows.append([dataset, f"`{similarity}`", *map(format_duration, durations)])
    return format_table(["data", "`--similarity`", "on 2 threads", "on 2 local worker processes"], rows)

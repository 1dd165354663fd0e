"""End-to-end time and memory, from a DataFrame of raw ids to every user's top 10."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

# The peers' processes import this module, and their memory must not include matplotlib or itemcf_db.
lazy from matplotlib.figure import Figure

from benchmarks import datasets, peers
from benchmarks.formatting import format_ratio, format_table
from benchmarks.timing import Cost, call_in_subprocess, measure_median_time, read_peak_megabytes
lazy from itemcf_db import Recommender

MAIN_DATASETS = ("ML-1M", "Globo", "Gowalla", "20M")
SMALL_SHAPES = ("a million items", "100 items", "long text ids", "timed text ids", "one heavy user")
LARGE_SHAPES = ("300,000 items", "23M shuffled")
CHART_PATH = Path(__file__).parent.parent / "docs" / "internals" / "benchmarks.png"
ITEMCF = "itemcf-db"
PEER_WARMUP_ROWS = 20_000
# The items whose neighbors at the ranks k and k + 1 are tied.
TIED_ITEMS_QUERY = """
    SELECT item_id::BIGINT AS item_id FROM neighbors WHERE rank >= $k GROUP BY ALL
    HAVING count(*) = 2 AND min(similarity) > max(similarity) * (1 - 1e-6)
"""


def run_headline(dataset_names: Sequence[str] = MAIN_DATASETS) -> str:
    peer_names = peers.PEERS_BY_MEASURE["cosine"]
    rows = []
    chart_seconds = {}
    for dataset in dataset_names:
        for k in (20, 100):
            costs = _measure_libraries(dataset, "cosine", k, peer_names)
            agreement = call_in_subprocess(_compare_with_similaripy, dataset, k) if k == 20 else ""
            rows.append([dataset, k, *costs.values(), _format_speedup(costs), agreement])
            chart_seconds[f"{dataset}\nK={k}"] = {library: cost.seconds for library, cost in costs.items()}
    if dataset_names == MAIN_DATASETS:
        _save_chart(pd.DataFrame(chart_seconds).T)
    return format_table(["data", "K", ITEMCF, *peer_names, "speed over the fastest peer", "same scores"], rows)


def run_measures(dataset_names: Sequence[str] = ("ML-1M", "Gowalla", "10M")) -> str:
    rows = []
    for measure, peer_names in peers.PEERS_BY_MEASURE.items():
        if measure == "cosine":
            continue
        speedups = [_format_speedup(_measure_libraries(dataset, measure, 100, peer_names)) for dataset in dataset_names]
        rows.append([f"`{measure}`", *peer_names, *speedups])
    return format_table(["measure", "peer", *dataset_names], rows)


def run_shapes(dataset_names: Sequence[str] = SMALL_SHAPES + LARGE_SHAPES) -> str:
    peer_names = ("similaripy", "sparse_dot_topn")
    rows = []
    for dataset in dataset_names:
        k_values = (20, 100) if dataset in LARGE_SHAPES else (100,)
        for k in k_values:
            costs = _measure_libraries(dataset, "cosine", k, peer_names)
            rows.append([dataset, k, *costs.values(), _format_speedup(costs)])
    return format_table(["data", "K", ITEMCF, *peer_names, "speed over the faster peer"], rows)


def _recommend_with_itemcf(frame: pd.DataFrame, measure: str, k: int) -> pd.DataFrame:
    with Recommender() as recommender:
        recommender.load_clicks(frame)
        recommender.build(similarity=measure, k=k, params=peers.MEASURE_PARAMS.get(measure, {}), backfill=False)
        return recommender.recommend_all(n=peers.LIST_LENGTH)


def _measure_libraries(dataset: str, measure: str, k: int, peer_names: Sequence[str]) -> dict[str, Cost]:
    """Return the cost of itemcf-db and of each peer, each measured in a new process."""
    datasets.ensure_parquet(dataset)  # Generating the file must not count toward a library's peak memory.
    return {
        library: call_in_subprocess(_measure_library, library, dataset, measure, k) for library in (ITEMCF, *peer_names)
    }


def _measure_library(library: str, dataset: str, measure: str, k: int) -> Cost:
    frame = datasets.read_frame(dataset)
    if library == ITEMCF:
        recommend = _recommend_with_itemcf
        warmup_frame = frame  # A small frame would use the SQL engine, and load no kernel.
    else:
        recommend = partial(peers.recommend_all, library)
        warmup_frame = frame.head(PEER_WARMUP_ROWS)
    recommend(warmup_frame, measure, k)
    return Cost(measure_median_time(partial(recommend, frame, measure, k)), read_peak_megabytes())


def _format_speedup(costs: dict[str, Cost]) -> str:
    fastest_peer_seconds = min(cost.seconds for library, cost in costs.items() if library != ITEMCF)
    return format_ratio(fastest_peer_seconds / costs[ITEMCF].seconds)


def _compare_with_similaripy(dataset: str, k: int) -> str:
    """Count the users whose scores equal similaripy's, among those whose items have no tie at the `k`-th neighbor."""
    frame = datasets.read_frame(dataset)
    with Recommender() as recommender:
        recommender.load_clicks(frame)
        recommender.build(similarity="cosine", k=k + 1)
        tied_items = recommender.sql(TIED_ITEMS_QUERY, {"k": k})["item_id"]
    tied_users = frame.loc[frame["item_id"].isin(tied_items), "user_id"].unique()
    itemcf_lists = _recommend_with_itemcf(frame, "cosine", k)
    peer_lists = peers.recommend_all("similaripy", frame, "cosine", k)
    merged = itemcf_lists.merge(peer_lists, "outer", ["user_id", "rank"], suffixes=("_itemcf", "_peer"))
    merged = merged[~merged["user_id"].isin(tied_users)]
    is_score_equal = pd.Series(np.isclose(merged["score_itemcf"], merged["score_peer"], rtol=1e-4), merged["user_id"])
    is_list_equal = is_score_equal.groupby(level=0).all()
    return f"{is_list_equal.sum():,} of {len(is_list_equal):,}"


def _save_chart(seconds: pd.DataFrame) -> None:
    """`seconds` has one row per group of bars, and one column per library."""
    fastest_peer_seconds = seconds.drop(columns=ITEMCF).min(axis=1)
    speedups = seconds.rdiv(fastest_peer_seconds, axis=0)
    axes = Figure(figsize=(9, 3.4), layout="constrained").add_subplot()
    speedups.plot.bar(ax=axes, rot=0, width=0.8, color=["#1f6f8b", "#7d8a94", "#a9b4bc", "#d3dade"])
    axes.axhline(1, color="black", linewidth=0.6)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set(ylabel="speed, fastest peer = 1", title="A DataFrame in, every user's top 10 out (cosine)")
    axes.legend(frameon=False, ncols=4, loc="upper center", bbox_to_anchor=(0.5, -0.2))
    axes.figure.savefig(CHART_PATH, dpi=110)

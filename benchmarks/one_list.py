"""The latency of a single list: from the in-memory index, as a DataFrame, and from SQL in a plain DuckDB client."""

import ctypes
import gc
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks import datasets, peers
from benchmarks.databases import MODEL_OPTIONS, ensure_built_database
from benchmarks.formatting import format_duration, format_ratio, format_table
from benchmarks.timing import (
    call_in_subprocess,
    measure_interleaved_times,
    measure_time,
    read_memory_megabytes,
    read_peak_megabytes,
)
from itemcf_db import Recommender
from itemcf_db.database.quoting import render_sql

MAX_USERS = 10_000
MAX_FRAME_USERS = 2_000
MAX_SQL_USERS = 100
SESSION_LENGTH = 3
PEER_K = 100
REQUEST_LABELS = {"user": "a user", "session": "a visit"}
INDEX_HEADER = ["for", "`top_items`", "implicit's `recommend`", "speed", "the same, given its sparse row", "speed"]
OVERHEAD_HEADER = [
    "`recommend`",
    "a ten-row DataFrame",
    "time over that",
    "`FROM recommend(u)`",
    "`SELECT 1`",
    "time over that",
]
INDEX_COST_HEADER = ["making the index", "memory that it adds", "the process's peak"]

type Latencies = dict[str, float]  # Mean seconds per call, by case.


def run_one_list(dataset_names: Sequence[str] = ("ML-1M", "Globo", "20M", "100M")) -> str:
    """For 100M, only the cost of creating the index is measured."""
    index_rows = []
    overhead_rows = []
    for dataset in dataset_names:
        if dataset == "100M":
            continue
        databases = {model: ensure_built_database(dataset, model) for model in MODEL_OPTIONS}
        for model, latencies in call_in_subprocess(_measure_latencies, dataset, databases).items():
            for request, label in REQUEST_LABELS.items():
                index_rows.append([dataset, model, label, *_format_peer_comparison(latencies, request)])
            overheads = [*_format_overhead(latencies, "frame"), *_format_overhead(latencies, "sql")]
            overhead_rows.append([dataset, model, *overheads])

    index_cost_rows = []
    for dataset, model in product(dataset_names, MODEL_OPTIONS):
        warmup_database = ensure_built_database("1M", model)
        cells = call_in_subprocess(_measure_index_cost, ensure_built_database(dataset, model), warmup_database)
        index_cost_rows.append([dataset, model, *cells])

    tables = [(INDEX_HEADER, index_rows), (OVERHEAD_HEADER, overhead_rows), (INDEX_COST_HEADER, index_cost_rows)]
    return "\n\n".join(format_table(["data", "model", *header], rows) for header, rows in tables if rows)


def _format_peer_comparison(latencies: Latencies, request: str) -> list[str]:
    seconds = latencies[request]
    cells = [format_duration(seconds)]
    for case in (f"{request}_peer", f"{request}_peer_prebuilt"):
        cells += [format_duration(latencies[case]), format_ratio(latencies[case] / seconds)]
    return cells


def _format_overhead(latencies: Latencies, case: str) -> list[str]:
    seconds = latencies[case]
    baseline_seconds = latencies[f"{case}_baseline"]
    return [format_duration(seconds), format_duration(baseline_seconds), format_ratio(seconds / baseline_seconds)]


def _measure_latencies(dataset: str, databases: dict[str, Path]) -> dict[str, Latencies]:
    workload = _Workload(dataset)
    return {
        model: workload.measure_python_latencies(database) | workload.measure_sql_latencies(database)
        for model, database in databases.items()
    }


class _Workload:
    """A seeded sample of users, each with a session drawn from their history. A user is a row index of the matrix."""

    def __init__(self, dataset: str) -> None:
        self._matrix, user_ids, item_ids = peers.encode_interactions(datasets.read_frame(dataset))
        self._peer_model = peers.fit_implicit_model(self._matrix, "cosine", PEER_K)
        self._user_ids = user_ids.tolist()
        rng = np.random.default_rng(0)
        self._users = rng.permutation(len(user_ids))[:MAX_USERS].tolist()
        self._history_rows = {user: self._matrix[user] for user in self._users}
        self._session_indices = {
            user: rng.permutation(history.indices)[:SESSION_LENGTH] for user, history in self._history_rows.items()
        }
        self._session_item_ids = {user: item_ids[indices].tolist() for user, indices in self._session_indices.items()}
        self._session_rows = {user: self._create_session_row(user) for user in self._users}

    def measure_python_latencies(self, database: Path) -> Latencies:
        peer = self._peer_model
        with Recommender(database) as recommender:
            # The peer takes and returns indices instead of ids. It is timed with and without creating its input row.
            list_cases = {
                "user": lambda user: recommender.top_items(self._user_ids[user]),
                "user_peer": lambda user: peer.recommend(0, self._matrix[user]),
                "user_peer_prebuilt": lambda user: peer.recommend(0, self._history_rows[user]),
                "session": lambda user: recommender.top_items(items=self._session_item_ids[user]),
                "session_peer": lambda user: peer.recommend(0, self._create_session_row(user)),
                "session_peer_prebuilt": lambda user: peer.recommend(0, self._session_rows[user]),
            }
            frame_cases = {
                "frame": lambda user: recommender.recommend(self._user_ids[user]),
                "frame_baseline": _create_ten_row_frame,
            }
            measure_interleaved_times(list_cases | frame_cases, self._users[:20])  # This is the warm-up.
            list_latencies = measure_interleaved_times(list_cases, self._users, block_size=200)
            return list_latencies | measure_interleaved_times(frame_cases, self._users[:MAX_FRAME_USERS])

    def measure_sql_latencies(self, database: Path) -> Latencies:
        queries = {user: render_sql(t"FROM recommend({self._user_ids[user]})") for user in self._users}
        with duckdb.connect(database, read_only=True) as client:
            client.execute("SET enable_progress_bar = false")
            cases = {
                "sql": lambda user: client.execute(queries[user]).fetchall(),
                "sql_baseline": lambda _user: client.execute("SELECT 1").fetchall(),
            }
            measure_interleaved_times(cases, self._users[-10:])  # This is the warm-up.
            return measure_interleaved_times(cases, self._users[:MAX_SQL_USERS], block_size=10)

    def _create_session_row(self, user: int) -> sparse.csr_matrix:
        indices = self._session_indices[user]
        data = np.ones(len(indices), np.float32)
        indptr = [0, len(indices)]
        return sparse.csr_matrix((data, indices, indptr), (1, self._matrix.shape[1]))


def _create_ten_row_frame(_user: int) -> pd.DataFrame:
    ranks = np.arange(10)
    return pd.DataFrame(
        {"rank": ranks, "item_id": ranks, "title": ["A title"] * 10, "score": ranks / 2, "origin": ["cf"] * 10}
    )


def _measure_index_cost(database: Path, warmup_database: Path) -> list[str]:
    """Return the time of the first `top_items` call, the resident memory that it adds, and the peak memory."""
    with Recommender(warmup_database, read_only=True) as recommender:
        recommender.top_items(1)  # This warm-up loads the modules and the cached kernels.
    with Recommender(database, read_only=True) as recommender:
        megabytes_before = _measure_resident_megabytes()
        seconds = measure_time(lambda: recommender.top_items(1))
        added_megabytes = _measure_resident_megabytes() - megabytes_before
    return [format_duration(seconds), f"{added_megabytes:,.0f} MB", f"{read_peak_megabytes():,.0f} MB"]


def _measure_resident_megabytes() -> float:
    """Return the resident memory, after returning free memory to the operating system."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    return read_memory_megabytes("VmRSS")

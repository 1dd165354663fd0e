"""Splits the users of a batch job into batches of bounded memory, and chooses the backend that scores them."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from itemcf_db.catalog.records import Model
from itemcf_db.database.executor import Database
from itemcf_db.database.limits import get_memory_limit, reserve_memory, should_compile
from itemcf_db.database.quoting import Sql, render_sql
from itemcf_db.engine.executors import KernelExecutor, Runnable
from itemcf_db.messages import Message, Option
from itemcf_db.options.execution import RunOptions
from itemcf_db.progress import counted_progress_step
from itemcf_db.ranking.index_factory import BYTES_PER_FETCHED_EVENT, count_edges, estimate_index_bytes
lazy from itemcf_db.ranking.kernels.structures import Histories
lazy from itemcf_db.ranking.model_index import ModelIndex

type Keys = NDArray[np.int32]
type Counts = int | NDArray[Any]  # One count for all users, or one per user.
type IndexProvider = Callable[[Database, Model], ModelIndex | None]

# The memory of one row on its way through NumPy and DuckDB.
BYTES_PER_OUTPUT_ROW = 60
BYTES_PER_SQL_CONTRIBUTION = 40
BYTES_PER_SQL_CANDIDATE = 120
BYTES_PER_SQL_RERANKED_CANDIDATE = 720

MIN_BATCH_BYTES = 1_000_000
MAX_BATCH_BYTES = 400_000_000
MAX_CONTRIBUTIONS_PER_BLOCK = 30_000_000  # A running block cannot be interrupted, so this keeps Ctrl-C responsive.
MIN_BLOCKS_PER_THREAD = 4


class UserBatch(NamedTuple):
    user_keys: Keys  # In ascending order.
    scope: Sql  # The WITH clause from `build_batch_scope`.


class UserEventCounts(NamedTuple):
    user_keys: Keys  # In ascending order.
    event_counts: NDArray[Any]


def iterate_batches(
    db: Database,
    model: Model,
    users_table: Sql,
    run: RunOptions,
    get_index: IndexProvider,
    *,
    output_counts: Counts,
    candidate_counts: Counts,
    needs_reranking: bool = False,
    with_history: bool = True,
) -> Iterator[tuple[ModelIndex | None, UserBatch]]:
    """Yield each batch of `users_table`, with the index that scores it, or with None if SQL does.

    Each user has `output_counts` result rows, selected from `candidate_counts` candidates. The index is used if the
    job is large enough to justify compiling, and if the index fits in half of the memory limit.
    """
    user_keys, event_counts = fetch_event_counts(db, model, users_table)
    edge_count = count_edges(db, model)
    memory_limit = get_memory_limit(db)
    neighbors_per_event = min(model.settings.k or 0, edge_count) * max(len(model.stats.history_signals), 1)
    contribution_counts = event_counts * neighbors_per_event + 1
    sql_row_count = (contribution_counts + (candidate_counts + event_counts) * 3).sum()

    index = None
    index_bytes = estimate_index_bytes(model, edge_count)
    if should_compile(run, sql_row_count) and index_bytes < memory_limit / 2:
        index = get_index(db, model)

    if index:
        user_bytes = output_counts * BYTES_PER_OUTPUT_ROW + event_counts * BYTES_PER_FETCHED_EVENT
        batch_bytes = _choose_batch_bytes(memory_limit - index_bytes)
        reserved_bytes = index_bytes + min(batch_bytes, user_bytes.sum())
    else:
        candidate_bytes = BYTES_PER_SQL_RERANKED_CANDIDATE if needs_reranking else BYTES_PER_SQL_CANDIDATE
        contribution_bytes = contribution_counts * BYTES_PER_SQL_CONTRIBUTION
        user_bytes = (candidate_counts + event_counts) * candidate_bytes + contribution_bytes
        batch_bytes = _choose_batch_bytes(memory_limit)
        reserved_bytes = 0  # DuckDB accounts for its own memory.

    key_batches = split_by_size(user_keys, user_bytes, batch_bytes)
    with (
        reserve_memory(db, reserved_bytes, "Scoring", Message(t", or build with a lower {Option('k')}")),
        counted_progress_step("Scoring") as report_progress,
    ):
        for completed_count, batch_keys in enumerate(key_batches):
            report_progress(completed_count / len(key_batches))
            yield index, UserBatch(batch_keys, build_batch_scope(model, users_table, batch_keys, with_history))


def _choose_batch_bytes(available_bytes: int) -> int:
    return max(min(available_bytes // 3, MAX_BATCH_BYTES), MIN_BATCH_BYTES)


def run_in_blocks(
    executor: KernelExecutor, job: Runnable[[int, int], tuple[NDArray[Any], ...]], histories: Histories, model: Model
) -> list[NDArray[Any]]:
    """Run `job` on all rows of `histories`, in parallel blocks of rows, and concatenate each of its output arrays."""
    row_count = len(histories.indptr) - 1
    contribution_count = histories.indptr[-1] * (model.settings.k or 0)
    block_count = max(executor.threads * MIN_BLOCKS_PER_THREAD, contribution_count // MAX_CONTRIBUTIONS_PER_BLOCK)
    block_bounds = np.linspace(0, row_count, block_count + 1).astype(int).tolist()
    with executor.distribute_job(job) as (submit, _):
        futures = [submit(start_row, end_row) for start_row, end_row in pairwise(block_bounds)]
        block_outputs = [future.result() for future in futures]
        return [np.concatenate(arrays) for arrays in zip(*block_outputs, strict=True)]


def fetch_event_counts(db: Database, model: Model, users_table: Sql) -> UserEventCounts:
    """Return the keys of `users_table`, and each user's event count at the build. A newer user counts as 1."""
    user_keys = np.sort(db.fetch_arrays(t"SELECT user_key FROM {users_table}")["user_key"])
    built_users = db.fetch_arrays(
        t"SELECT user_key, events FROM {model.schema}.user_keys WHERE {_format_key_range(user_keys)}"
    )
    event_counts_by_key = np.ones(user_keys.max(initial=0) + 1, np.int64)
    event_counts_by_key[built_users["user_key"]] = built_users["events"]
    return UserEventCounts(user_keys, event_counts_by_key[user_keys])


def split_by_size(keys: Keys, sizes: NDArray[Any], target_size: float) -> list[Keys]:
    """Split `keys` into consecutive slices whose `sizes` sum to about `target_size`."""
    slice_numbers = np.cumsum(sizes, dtype=np.float64) // target_size
    return np.split(keys, np.flatnonzero(np.diff(slice_numbers)) + 1)


def build_batch_scope(model: Model, users_table: Sql, user_keys: Keys, with_history: bool = True) -> Sql:
    """Return a WITH clause that defines `batch`, the users of `user_keys`, and their `batch_histories`.

    `user_keys` is a slice of the sorted keys of `users_table`. Without `with_history`, the histories are empty.
    """
    key_range = _format_key_range(user_keys)
    is_contiguous = bool(len(user_keys) and user_keys[-1] - user_keys[0] == len(user_keys) - 1)
    return render_sql(t"""
        WITH batch AS (FROM {users_table} WHERE {key_range}),
        batch_histories AS (
            FROM {model.schema}.histories('batch', include_other_users := {is_contiguous})
            WHERE {key_range} AND {with_history}
        )
    """)


def _format_key_range(user_keys: Keys) -> Sql:
    """Return the SQL condition for the range that the sorted `user_keys` span."""
    if not len(user_keys):
        return Sql("false")
    return render_sql(t"user_key BETWEEN {user_keys[0]} AND {user_keys[-1]}")

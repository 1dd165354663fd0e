"""EASE: the one formula that is not in SQL, because it needs a matrix inverse. See sql/3_similarity/ease.sql."""

import ctypes
from collections.abc import Iterator
from concurrent.futures import wait
from typing import NamedTuple

import numpy as np
from numba.extending import get_cython_function_address

from itemcf_db.catalog.records import Model
from itemcf_db.database.executor import POLL_SECONDS, Database
from itemcf_db.database.limits import reserve_memory
from itemcf_db.database.quoting import format_named_arguments
from itemcf_db.engine.blas import limit_blas_threads
from itemcf_db.engine.csr import Array
from itemcf_db.engine.executors import KernelExecutor
from itemcf_db.engine.plan_parser import Aggregation
from itemcf_db.engine.thread_pool import ThreadPool
from itemcf_db.engine.top_pairs import TopPairs
from itemcf_db.errors import OptionError
from itemcf_db.messages import Option
from itemcf_db.training.similarity import co_ratings
from itemcf_db.training.similarity.neighbor_block import NeighborBlock

BYTES_PER_CELL = 8 + 4  # A float64 of the matrix, and an int32 of the supports.
CELLS_PER_BLOCK = 2_000_000
MIN_GRAM_VALUE = 1e-30  # The kernel's threshold, low enough to keep every positive sum.


class _GramBlock(NamedTuple):
    """Off-diagonal cells of the Gram matrix."""

    rows: Array
    columns: Array
    values: Array
    supports: Array


def compute_weights(
    db: Database,
    source: co_ratings.CoRatings,
    gram_aggregation: Aggregation | None,
    model: Model,
    executor: KernelExecutor,
    params: dict[str, float | None],
    k: int,
    min_magnitude: float,
) -> Iterator[NeighborBlock]:
    """Yield each item's `k` weights of the largest magnitude, from `min_magnitude` up.

    `gram_aggregation` is the macro `ease_gram` for the compiled engine. If it is None, SQL computes the Gram matrix.
    """
    item_keys = _fetch_matrix_item_keys(db, model)
    item_count = len(item_keys)
    required_bytes = item_count**2 * BYTES_PER_CELL
    if gram_aggregation:
        required_bytes += source.estimate_bytes(model)
    with reserve_memory(
        db, required_bytes, f"ease on {item_count:,} items", ", or use a sparse measure such as rp3beta"
    ):
        matrix = np.zeros((item_count, item_count))
        supports = np.zeros((item_count, item_count), np.int32)
        if gram_aggregation:
            gram_blocks = _compute_gram_by_kernel(source, gram_aggregation, model, executor, item_count)
        else:
            gram_blocks = _compute_gram_by_sql(db, model, params)
        for block in gram_blocks:
            matrix[block.rows, block.columns] = block.values
            supports[block.rows, block.columns] = block.supports
        _fill_regularized_diagonal(db, model, params, matrix)

        _invert_in_place(matrix, executor.threads)
        matrix /= -np.diag(matrix)
        np.fill_diagonal(matrix, 0)
        if model.settings.neighborhood == "target":
            matrix = matrix.T

        for block_rows in np.array_split(np.arange(item_count), 1 + item_count**2 // CELLS_PER_BLOCK):
            weights = matrix[block_rows].astype(np.float32)
            row_offsets, columns = np.nonzero(_mask_top_k(np.abs(weights), k, min_magnitude))
            rows = block_rows[row_offsets]
            yield NeighborBlock(
                item_keys[rows], item_keys[columns], weights[row_offsets, columns], supports[rows, columns]
            )


def _fetch_matrix_item_keys(db: Database, model: Model) -> Array:
    """Return the key of each matrix row: the items in tie order, up to the last with an interaction or a feature."""
    ranks = t"{model.schema}.item_ranks"
    last_feature_rank = t"SELECT max(tie_rank) FROM {ranks} SEMI JOIN {model.schema}.features USING (item_key)"
    query = t"SELECT item_key FROM {ranks} WHERE users > 0 OR tie_rank <= ({last_feature_rank}) ORDER BY tie_rank"
    return db.fetch_arrays(query)["item_key"]


def _compute_gram_by_kernel(
    source: co_ratings.CoRatings, gram_aggregation: Aggregation, model: Model, executor: KernelExecutor, item_count: int
) -> Iterator[_GramBlock]:
    join = source.fetch_join(gram_aggregation, model)
    for item_keys, neighbor_keys, sums, supports in TopPairs(
        gram_aggregation, join, executor, item_count, MIN_GRAM_VALUE
    ):
        yield _GramBlock(join.tie_order[item_keys], join.tie_order[neighbor_keys], sums, supports)


def _compute_gram_by_sql(db: Database, model: Model, params: dict[str, float | None]) -> Iterator[_GramBlock]:
    columns = db.fetch_arrays(t"""
        WITH co_ratings AS (FROM {model.public_schema}.co_ratings)
        SELECT item.tie_rank - 1 AS item_index, neighbor.tie_rank - 1 AS neighbor_index, similarity, support
        FROM ease_gram({format_named_arguments(params)}) AS gram
        JOIN {model.schema}.members() AS item ON gram.item_id = item.member_id
        JOIN {model.schema}.members() AS neighbor ON gram.neighbor_id = neighbor.member_id
    """)
    yield _GramBlock(*columns.values())


def _fill_regularized_diagonal(db: Database, model: Model, params: dict[str, float | None], matrix: Array) -> None:
    diagonal = db.fetch_arrays(t"""
        {co_ratings.format_input_cte(model)}
        FROM cf_work.ease_diagonal(
            {co_ratings.INPUT_CTE:literal}, {params["ridge"]}, {params["item_ridge"]}, {params["damping"]}
        )
    """)
    np.fill_diagonal(matrix, 1)  # An item without a row has no off-diagonal cells, so any positive value works.
    indices = co_ratings.fetch_tie_order(db, model)[diagonal["item_key"]]
    matrix[indices, indices] = diagonal["diagonal_entry"]


def _invert_in_place(matrix: Array, max_threads: int) -> None:
    """Invert a positive definite `matrix`. LAPACK runs on another thread, so that this one can handle Ctrl-C."""
    order = ctypes.c_int(len(matrix))
    status = ctypes.c_int()
    # The wrappers in scipy.linalg.lapack hold the GIL until they return. A call through ctypes releases it.
    prototype = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 5)
    for routine_name in ("dpotrf", "dpotri"):  # The Cholesky factorization, and the inverse from it.
        routine = prototype(get_cython_function_address("scipy.linalg.cython_lapack", routine_name))
        arguments = b"U", ctypes.byref(order), matrix.ctypes, ctypes.byref(order), ctypes.byref(status)
        with limit_blas_threads(max_threads) as apply_limit:
            # The thread is not a daemon, because BLAS hangs if Python exits during a call.
            pool = ThreadPool(1, "itemcf-ease", initializer=apply_limit)
            future = pool.submit(routine, *arguments)
            pool.shutdown(wait=False)
            while not wait([future], POLL_SECONDS).done:
                pass
        future.result()
        if status.value:
            raise OptionError(
                t"The Gram matrix of ease has no inverse at double precision. Raise ridge in {Option('params')}."
            )
    for row in range(len(matrix)):  # LAPACK fills only one triangle.
        matrix[row, row:] = matrix[row:, row]


def _mask_top_k(magnitudes: Array, k: int, min_magnitude: float) -> Array:
    """Return a mask of each row's `k` largest `magnitudes`, from `min_magnitude` up. The lower column wins a tie."""
    thresholds = np.partition(magnitudes, -k, axis=1)[:, -k, None] if k < magnitudes.shape[1] else np.float32(0)
    is_above = magnitudes > thresholds
    is_tied = magnitudes == thresholds
    tie_quotas = k - is_above.sum(axis=1, keepdims=True)
    is_kept_tie = is_tied & (np.cumsum(is_tied, axis=1, dtype=np.int32) <= tie_quotas)
    mask: Array = (is_above | is_kept_tie) & (magnitudes >= np.float32(min_magnitude))
    return mask

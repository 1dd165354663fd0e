"""The weights of `refit`: one ridge regression for each target item, on the source items that are its neighbors.

The sample weights and the penalties are in sql/4_neighbors/regression. Only the coordinate descent is not SQL.
"""

from itertools import pairwise
from string.templatelib import Template

import numpy as np

from itemcf_db import progress
from itemcf_db.catalog.records import Model
from itemcf_db.database.executor import Database
from itemcf_db.database.limits import reserve_memory
from itemcf_db.engine.csr import Array, build_csr
from itemcf_db.engine.executors import KernelExecutor
from itemcf_db.engine.regression import DesignMatrix, Predictors, RidgeRegressions
from itemcf_db.messages import Message, Option
from itemcf_db.training.similarity import co_ratings
from itemcf_db.training.similarity.neighbor_block import NeighborBlock

BYTES_PER_PAIR = 40
BYTES_PER_EDGE = 64
ROWS_PER_BLOCK = 20_000_000  # Rows read in one pass over a block: few enough for Ctrl-C to take effect promptly.


def compute_weights(
    db: Database, model: Model, neighbors_query: Template, params: dict[str, float | None], executor: KernelExecutor
) -> NeighborBlock:
    """Return the rows of `neighbors_query`, with a fitted weight in place of each similarity."""
    item_count = model.stats.item_count
    user_count = model.stats.feature_count or model.stats.user_count
    is_top_k_per_source = model.settings.neighborhood == "source"
    edge_count = db.fetch_value(t"SELECT count(*) FROM ({neighbors_query})")
    required_bytes = co_ratings.get_max_pair_count(model) * BYTES_PER_PAIR + edge_count * BYTES_PER_EDGE
    remedy = Message(t", or lower {Option('k')}{co_ratings.suggest_plain_model(model)}")
    with reserve_memory(db, required_bytes, "refit", remedy):
        sample_weights = _fetch_values_by_key(db, model, "refit_users", params["damping"], user_count)
        penalties = _fetch_values_by_key(db, model, "refit_items", params["ridge"], item_count)
        indptr, indices, data = _fetch_item_user_csr(db, model, executor.threads)

        # Coordinate descent visits the most similar source of each target first.
        edge_columns = t"query_key, neighbor_key" if is_top_k_per_source else t"neighbor_key, query_key"
        sources, targets, supports = db.fetch_arrays(
            t"SELECT {edge_columns}, support FROM ({neighbors_query}) ORDER BY 2, similarity DESC, 1"
        ).values()
        edge_indptr = np.searchsorted(targets, np.arange(item_count + 1))

        regressions = RidgeRegressions(
            DesignMatrix(indptr, indices, data, sample_weights, penalties), Predictors(edge_indptr, sources)
        )
        boundaries = _split_targets(np.diff(indptr)[sources], edge_indptr)
        weights = _solve_blocks(regressions, boundaries, executor)
    if is_top_k_per_source:
        return NeighborBlock(sources, targets, weights, supports)
    return NeighborBlock(targets, sources, weights, supports)


def _fetch_values_by_key(db: Database, model: Model, macro: str, parameter: float | None, key_count: int) -> Array:
    """Return the second column of `macro` as an array that its first column indexes."""
    keys, values = db.fetch_arrays(
        t"{co_ratings.format_input_cte(model)} FROM cf_work.{macro:id}({co_ratings.INPUT_CTE:literal}, {parameter})"
    ).values()
    values_by_key = np.zeros(key_count)
    values_by_key[keys] = values
    return values_by_key


def _fetch_item_user_csr(db: Database, model: Model, thread_count: int) -> tuple[Array, Array, Array]:
    """Return the `indptr`, `indices` and `data` of the training matrix, with one row for each item."""
    item_keys, user_keys, values = db.fetch_arrays(
        t"SELECT item_key, user_key, value FROM {model.schema}.similarity_input()"
    ).values()
    indptr, indices, (data,) = build_csr(
        item_keys, model.stats.item_count, user_keys.view(np.uint32), values[None], thread_count
    )
    return indptr, indices, data


def _split_targets(rows_per_edge: Array, edge_indptr: Array) -> list[int]:
    """Return the boundaries of ranges of targets, each of which reads about ROWS_PER_BLOCK rows."""
    target_count = len(edge_indptr) - 1
    cumulative_rows = np.append(0, np.cumsum(rows_per_edge, dtype=np.int64))[edge_indptr]
    starts = np.searchsorted(cumulative_rows, range(0, cumulative_rows[-1], ROWS_PER_BLOCK))
    return sorted({0, *starts.tolist(), target_count})


def _solve_blocks(regressions: RidgeRegressions, boundaries: list[int], executor: KernelExecutor) -> Array:
    with executor.distribute_job(regressions) as (submit, _):
        futures = [submit(start, end) for start, end in pairwise(boundaries)]
        block_weights = []
        for future in futures:
            block_weights.append(future.result())
            progress.report_progress(len(block_weights) / len(futures))
    return np.concatenate(block_weights)

"""A self-join laid out for its kernel: the generated source, and every array that it reads."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from itemcf_db.engine.band import find_band, split_keys
from itemcf_db.engine.csr import (
    Array,
    allocate_aligned_zeros,
    build_csr,
    choose_index_dtype,
    count_occurrences,
    gather_values,
)
from itemcf_db.engine.expression import Call, Column, Expression, find_sides, transpose_expression
from itemcf_db.engine.hoisting import HoistedEvaluator
from itemcf_db.engine.jit import jit, load_module
from itemcf_db.engine.join_arrays import HoistedValues, JoinBuffers, JoinLayout, NonFiniteLog, PairBlock
from itemcf_db.engine.join_writer import RIGHT_SIDES, JoinKernelWriter
from itemcf_db.engine.plan_parser import Aggregation
from itemcf_db.engine.top_k import VECTOR_LENGTH, allocate_top_k_buffers

BACKWARD_PAIRS_PER_COLUMN = 16  # The output capacity that a symmetric job adds for transposed pairs.


@dataclass
class JoinEntries:
    """The entries of one joined relation. A member is a row on the left side, and a column on the right side."""

    members: Array
    keys: Array


@dataclass
class SelfJoin:
    """A relation of (row, key) joined with itself on the key, without the diagonal. All indices start at 0.

    With `right_entries`, the right side is that relation instead, over the same members and keys.
    """

    row_count: int
    key_count: int
    tie_order: Array  # Each column's position in the order that breaks ties.
    entries: JoinEntries
    values: dict[Column, Array] = field(default_factory=dict)
    right_entries: JoinEntries | None = None
    position_name: str = ""  # The entry column that numbers the entries of each key, if any. See band.py.


class NonFiniteCount(NamedTuple):
    """The number of pairs whose score was not finite, and one such pair."""

    pair_count: int = 0
    row: int = -1
    col: int = -1


@dataclass
class JoinJob:
    """Everything that a thread or a cluster worker needs to compute the top `k` pairs of a block of rows."""

    source: str
    accumulator_count: int
    is_count_only: bool
    is_symmetric: bool
    k: int
    col_count: int
    layout: JoinLayout
    values: HoistedValues

    def run(self, first_row: int, end_row: int, thresholds: Array) -> tuple[PairBlock, NonFiniteCount]:
        """Return the top pairs from `first_row` up to `end_row`, without those below their row's threshold."""
        kernel = load_module(self.source).run
        buffers = self._allocate_buffers()
        capacity = int(np.minimum(self.layout.join_sizes[first_row:end_row], self.k).sum()) + self.k
        if self.is_symmetric:
            capacity += BACKWARD_PAIRS_PER_COLUMN * self.col_count
        if not thresholds.flags.writeable:
            thresholds = thresholds.copy()
        non_finite = NonFiniteLog(pair_count=np.array([0]), example_row=np.array([-1]), example_col=np.array([-1]))
        blocks = []
        next_row = first_row
        while next_row < end_row:
            output = PairBlock.allocate(capacity)
            next_row, output_size = kernel(
                next_row, end_row, self.k, thresholds, self.layout, self.values, buffers, output, non_finite
            )
            blocks.append(PairBlock(*(array[:output_size] for array in output)))
        return PairBlock.concatenate(blocks), NonFiniteCount(*(array.item() for array in non_finite))

    def _allocate_buffers(self) -> JoinBuffers:
        padded_count = self.col_count + int(VECTOR_LENGTH)
        sum_dtype = np.uint32 if self.is_count_only else np.float64
        scores = np.empty(padded_count, np.float32)
        return JoinBuffers(
            sums=allocate_aligned_zeros(padded_count * self.accumulator_count, sum_dtype),
            packed_sums=allocate_aligned_zeros(padded_count * self.accumulator_count, sum_dtype),
            packed_col_values=np.zeros((len(self.values.col_values), padded_count)),
            nonzero_cols=np.empty(padded_count, np.uint32),
            all_cols=np.arange(self.col_count, dtype=np.uint32),
            scores=scores,
            score_bits=scores.view(np.uint32),
            backward_scores=np.empty(padded_count, np.float32),
            top_k=allocate_top_k_buffers(self.k),
        )


def create_join_job(aggregation: Aggregation, join: SelfJoin, k: int, thread_count: int) -> JoinJob:
    """Generate the kernel of `aggregation`, and lay out `join` for it.

    This may consume `join.entries`, because a second copy does not fit in memory at 100 million entries. The job
    numbers columns by `join.tie_order`. A symmetric job numbers rows that way too.
    """
    col_count = len(join.tie_order)
    k = max(min(k, col_count), 1)
    aggregation = aggregation.substitute_constants(_find_constant_columns(join))
    band = find_band(aggregation.where, join.position_name)
    is_symmetric = not band and not join.right_entries and _should_use_symmetry(aggregation, join, k)
    evaluator = HoistedEvaluator(join.values)
    writer = JoinKernelWriter(aggregation, is_symmetric, evaluator.has_few_levels, band)
    tie_order = join.tie_order.astype(choose_index_dtype(col_count))
    members_by_tie_order = np.argsort(tie_order)

    entries = join.entries
    right_entries = join.right_entries or entries
    band_keys = split_keys(entries.keys, join.key_count, join.values[band.left], band.reach) if band else None
    original_keys = band_keys.original_keys if band_keys else np.arange(join.key_count)
    key_dtype = choose_index_dtype(len(original_keys))
    left_values = evaluator.evaluate_by_entry(writer.hoisted["left"], entries.members, entries.keys)
    right_values = evaluator.evaluate_by_entry(writer.hoisted["right"], right_entries.members, right_entries.keys)
    if is_symmetric:
        # The right side is derived from the sorted left side, so each key's columns ascend, as the kernel requires.
        rows = gather_values(tie_order, entries.members, thread_count)
        left = build_csr(
            rows,
            join.row_count,
            entries.keys.astype(key_dtype, copy=False),
            np.concatenate([left_values, right_values]),
            thread_count,
        )
        entries.members = entries.keys = rows = np.empty(0)  # Free the unsorted entries.
        left_values, right_values = np.split(left.data, [len(left_values)])
        right_keys = left.indices
        cols = np.repeat(np.arange(col_count, dtype=tie_order.dtype), np.diff(left.indptr))
    else:
        left_keys = band_keys.entry_keys if band_keys else entries.keys
        left = build_csr(
            entries.members, join.row_count, left_keys.astype(key_dtype, copy=False), left_values, thread_count
        )
        left_values = left.data
        right_keys = band_keys.entry_keys if band_keys else right_entries.keys
        cols = gather_values(tie_order, right_entries.members, thread_count)
        if conditions := _find_right_conditions(aggregation.where):  # They are pushed below the join.
            results = evaluator.evaluate_by_entry(conditions, right_entries.members, right_entries.keys)
            passing = np.flatnonzero(results.all(axis=0))
            right_keys = right_keys[passing]
            cols = cols[passing]
            right_values = right_values.take(passing, axis=1)
    right = build_csr(right_keys, len(original_keys), cols, right_values, thread_count)
    del right_values
    right_starts = right.indptr[band_keys.first_keys] if band_keys else right.indptr[:-1]
    right_ends = right.indptr[band_keys.end_keys] if band_keys else right.indptr[1:]

    join_sizes = np.empty(join.row_count, np.int64)
    _compute_join_sizes(left.indptr, left.indices, right_starts, right_ends, join_sizes)
    row_order = members_by_tie_order if is_symmetric else np.arange(join.row_count)
    return JoinJob(
        source=writer.source,
        accumulator_count=writer.accumulator_count,
        is_count_only=writer.is_count_only,
        is_symmetric=is_symmetric,
        k=k,
        col_count=col_count,
        layout=JoinLayout(left.indptr, left.indices, right_starts, right_ends, right.indices, tie_order, join_sizes),
        values=HoistedValues(
            constants=np.array(writer.constants, np.float64),
            row_values=evaluator.evaluate_by_index(writer.hoisted["row"], row_order),
            col_values=evaluator.evaluate_by_index(writer.hoisted["col"], members_by_tie_order),
            key_values=evaluator.evaluate_by_index(writer.hoisted["key"], original_keys),
            left_values=left_values,
            right_values=right.data,
            lookup_tables=evaluator.evaluate_lookup_tables(writer.lookup_expressions, band),
        ),
    )


def _find_right_conditions(where: Expression) -> list[Expression]:
    """Return the parts of the conjunction `where` that read only the right side of the join."""
    sides = find_sides(where)
    if sides and sides <= RIGHT_SIDES:
        return [where]
    if isinstance(where, Call) and where.operator == "and":
        return [condition for operand in where.operands for condition in _find_right_conditions(operand)]
    return []


def _find_constant_columns(join: SelfJoin) -> dict[Column, float]:
    return {
        column: float(array[0]) for column, array in join.values.items() if len(array) and array.min() == array.max()
    }


def _should_use_symmetry(aggregation: Aggregation, join: SelfJoin, k: int) -> bool:
    """Summing each unordered pair once halves the additions, but costs heap updates in other rows."""
    if aggregation.where != transpose_expression(aggregation.where) or k * 8 > join.row_count:
        return False
    key_sizes = np.zeros(join.key_count, np.uint32)
    count_occurrences(join.entries.keys, key_sizes)
    join_size = np.square(key_sizes, dtype=np.float64).sum()
    return bool(join_size > max(join.row_count**2, 200 * join.row_count * k))


@jit
def _compute_join_sizes(
    left_indptr: Array, left_keys: Array, right_starts: Array, right_ends: Array, join_sizes: Array
) -> None:
    """Fill `join_sizes` with the number of right entries that each left row joins."""
    for row in range(len(join_sizes)):
        join_size = 0
        for left in range(left_indptr[row], left_indptr[row + 1]):
            key = left_keys[left]
            join_size += right_ends[key] - right_starts[key]
        join_sizes[row] = join_size

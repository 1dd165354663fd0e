"""The arguments of the join kernel (kernel.template), and its helpers that are not generated."""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from itemcf_db.engine.csr import Array
from itemcf_db.engine.jit import jit_helper
from itemcf_db.engine.top_k import ONE, TopKBuffers

UNROLL_COUNT = uint64(4)
DUPLICATE_FLAG = uint64(1 << 31)  # Set on a recorded column that its row has joined before.


class JoinLayout(NamedTuple):
    """The left relation as a CSR matrix by row, and the right relation sorted by key."""

    left_indptr: Array
    left_keys: Array
    right_starts: Array  # With `right_ends`, the range of `right_cols` that each left key joins.
    right_ends: Array
    right_cols: Array
    diagonal_cols: Array  # The column that pairs each row with itself.
    join_sizes: Array  # The number of joined entries of each row.


class HoistedValues(NamedTuple):
    """The precomputed subexpressions. Each `*_values` matrix has one row per expression."""

    constants: Array
    row_values: Array
    col_values: Array
    key_values: Array
    left_values: Array
    right_values: Array
    lookup_tables: Array  # Indexed by expression, left level and right level.


class JoinBuffers(NamedTuple):
    """The scratch arrays of one call."""

    sums: Array  # The accumulators of each column. All are zero between rows.
    packed_sums: Array
    packed_col_values: Array
    nonzero_cols: Array
    all_cols: Array
    scores: Array
    score_bits: Array  # A uint32 view of `scores`.
    backward_scores: Array  # The scores of the transposed pairs.
    top_k: TopKBuffers


class PairBlock(NamedTuple):
    """Selected pairs. `scores` is the first output of the aggregation, and `payloads` is the second."""

    rows: Array
    cols: Array
    scores: Array
    payloads: Array

    @classmethod
    def allocate(cls, size: int) -> PairBlock:
        return cls(
            rows=np.empty(size, np.int32),
            cols=np.empty(size, np.int32),
            scores=np.empty(size, np.float32),
            payloads=np.empty(size, np.int32),
        )

    @classmethod
    def concatenate(cls, blocks: list[PairBlock]) -> PairBlock:
        if len(blocks) == 1:
            return blocks[0]
        return cls(*map(np.concatenate, zip(cls.allocate(0), *blocks, strict=True)))


class NonFiniteLog(NamedTuple):
    """One-element arrays in which the kernel counts the pairs with a non-finite score, and records one of them."""

    pair_count: Array
    example_row: Array
    example_col: Array


@jit_helper
def load_unrolled(array: Array, start: Any) -> tuple[Any, ...]:
    """Load UNROLL_COUNT elements from `array[start]` on. Loads that precede every store execute in parallel."""
    middle = start + ONE + ONE
    return uint64(array[start]), uint64(array[start + ONE]), uint64(array[middle]), uint64(array[middle + ONE])


@jit_helper
def drop_duplicate_columns(cols: Array, size: Any) -> Any:
    """Drop each DUPLICATE_FLAG column of `cols[:size]`, which needs 8 padding elements. Return the new size."""
    step = UNROLL_COUNT + UNROLL_COUNT
    for offset in range(step):
        cols[size + offset] = DUPLICATE_FLAG
    distinct_count = uint64(0)
    for start in range(uint64(0), size, step):
        for col in load_unrolled(cols, start) + load_unrolled(cols, start + UNROLL_COUNT):
            cols[distinct_count] = col
            distinct_count += uint64(col < DUPLICATE_FLAG)
    return distinct_count

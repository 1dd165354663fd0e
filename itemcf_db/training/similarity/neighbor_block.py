"""Neighbor pairs as NumPy arrays, between a solver or a kernel and the table that stores them."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class NeighborBlock(NamedTuple):
    """Parallel arrays, named as the columns of `top_neighbors`. All neighbors of one `query_key` are in one block."""

    query_key: NDArray[Any]
    neighbor_key: NDArray[Any]
    similarity: NDArray[Any]
    support: NDArray[Any]


def merge_blocks(blocks: Iterable[NeighborBlock], min_row_count: int) -> Iterator[NeighborBlock]:
    """Concatenate consecutive `blocks`, so that each result but the last has at least `min_row_count` rows."""
    pending: list[NeighborBlock] = []
    pending_row_count = 0
    for block in blocks:
        pending.append(block)
        pending_row_count += len(block.query_key)
        if pending_row_count >= min_row_count:
            yield _concatenate_blocks(pending)
            pending = []
            pending_row_count = 0
    if pending:
        yield _concatenate_blocks(pending)


def _concatenate_blocks(blocks: list[NeighborBlock]) -> NeighborBlock:
    return NeighborBlock(*(np.concatenate(column) for column in zip(*blocks, strict=True)))

"""A bounded min-heap for each row, which keeps the row's top K pairs while they arrive in any order."""

from typing import Any, NamedTuple

import numpy as np

from itemcf_db.engine.csr import Array
from itemcf_db.engine.jit import jit, jit_helper
from itemcf_db.engine.join_arrays import PairBlock
from itemcf_db.engine.top_k import SCORE_SHIFT, get_score_bits, pack_candidate, unpack_score


class RowHeaps(NamedTuple):
    """`candidates` holds each row's packed candidates (see top_k.py). A row becomes a heap once it is full."""

    candidates: Array
    payloads: Array
    sizes: Array


def allocate_row_heaps(row_count: int, k: int) -> RowHeaps:
    return RowHeaps(
        candidates=np.empty((row_count, k), np.uint64),
        payloads=np.empty((row_count, k), np.int32),
        sizes=np.zeros(row_count, np.int64),
    )


@jit_helper
def _sift_down(heap: Array, payloads: Array, position: Any, candidate: Any, payload: Any) -> None:
    """Store `candidate` at `position` or below it, so that the subtree at `position` is a min-heap."""
    while 2 * position + 1 < len(heap):
        left_child = 2 * position + 1
        right_child = min(left_child + 1, len(heap) - 1)
        smaller_child = left_child + np.int64(heap[right_child] < heap[left_child])
        if heap[smaller_child] >= candidate:
            break
        heap[position] = heap[smaller_child]
        payloads[position] = payloads[smaller_child]
        position = smaller_child
    heap[position] = candidate
    payloads[position] = payload


@jit
def push_pairs(heaps: RowHeaps, thresholds: Array, pairs: PairBlock) -> None:
    """Push each of `pairs` onto the heap of its row, and raise the threshold of each row whose heap is full."""
    k = heaps.candidates.shape[1]
    for index in range(len(pairs.rows)):
        row = pairs.rows[index]
        heap = heaps.candidates[row]
        payloads = heaps.payloads[row]
        size = heaps.sizes[row]
        candidate = pack_candidate(get_score_bits(pairs.scores[index]), np.uint32(pairs.cols[index]))
        if size < k:
            heap[size] = candidate
            payloads[size] = pairs.payloads[index]
            heaps.sizes[row] = size + 1
            if size + 1 < k:
                continue
            for parent in range(k // 2 - 1, -1, -1):
                _sift_down(heap, payloads, parent, heap[parent], payloads[parent])
        elif candidate > heap[0]:
            _sift_down(heap, payloads, np.int64(0), candidate, pairs.payloads[index])
        thresholds[row] = max(thresholds[row], unpack_score(heap[0]))


def collect_pairs(heaps: RowHeaps, row_order: Array) -> PairBlock:
    """Return the pairs in `heaps`, with heap `row_order[r]` as row r."""
    sizes = heaps.sizes[row_order]
    is_filled = np.arange(heaps.candidates.shape[1]) < sizes[:, None]
    candidates = heaps.candidates[row_order][is_filled]
    return PairBlock(
        rows=np.arange(len(row_order), dtype=np.int32).repeat(sizes),
        cols=(~candidates).astype(np.int32),
        scores=(candidates >> SCORE_SHIFT).astype(np.uint32).view(np.float32),
        payloads=heaps.payloads[row_order][is_filled],
    )

"""Top-K selection.

A candidate is packed into one uint64: 32 bits that order its score, followed by its inverted column index.
The larger number is therefore the better candidate, and a tie goes to the lower column.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import uint32, uint64

from itemcf_db.engine.csr import Array
from itemcf_db.engine.intrinsics import mask_at_least
from itemcf_db.engine.jit import jit_helper
from itemcf_db.engine.sorting import MAX_SMALL_SORT_SIZE, sort_descending

ONE = uint64(1)  # With unsigned indices, Numba omits its check for negative ones.
SCORE_SHIFT = uint64(32)
VECTOR_LENGTH = uint64(16)  # Scores per vector. An array of scores needs this many padding elements.
HASH_MULTIPLIER = uint64(0x9E3779B97F4A7C15)


class TopKBuffers(NamedTuple):
    """The scratch arrays of `select_top_k`, which leaves its result at the start of `candidates`."""

    candidates: Array
    stripe_maxima: Array


def allocate_top_k_buffers(k: int) -> TopKBuffers:
    return TopKBuffers(candidates=np.empty(3 * k + 80, uint64), stripe_maxima=np.empty(2 * k + 32, uint32))


@jit_helper
def get_score_bits(score: Any) -> Any:
    """Return the bits of a float32 `score`. For non-negative scores, they have the same order."""
    return np.float32(score).view(uint32)


@jit_helper
def pack_candidate(score_bits: Any, column: Any) -> Any:
    return (uint64(score_bits) << SCORE_SHIFT) | uint64(~uint32(column) & uint32(0xFFFFFFFF))


@jit_helper
def unpack_score(candidate: Any) -> Any:
    return uint32(candidate >> SCORE_SHIFT).view(np.float32)


@jit_helper
def unpack_column(candidate: Any) -> Any:
    return uint64(~candidate & uint64(0xFFFFFFFF))


@jit_helper
def partition_top_k(candidates: Array, size: Any, k: Any) -> Any:
    """Move the `k` largest of `candidates[:size]` to the front, and return the smallest of them (quickselect)."""
    low = uint64(0)
    high = uint64(size)
    target = uint64(k) - ONE
    while True:
        last = high - ONE
        # The pivot position is pseudorandom, because scores often arrive sorted.
        random_bits = (candidates[low] ^ high) * HASH_MULTIPLIER >> uint64(32)
        pivot_position = low + (random_bits * (high - low) >> uint64(32))
        pivot = candidates[pivot_position]
        candidates[pivot_position] = candidates[last]
        split = low
        for position in range(low, last):
            candidate = candidates[position]
            candidates[position] = candidates[split]
            candidates[split] = candidate
            split += uint64(candidate > pivot)
        candidates[last] = candidates[split]
        candidates[split] = pivot
        if split == target:
            return pivot
        if split < target:
            low = split + ONE
        else:
            high = split


@jit_helper
def _estimate_threshold(score_bits: Array, size: Any, k: Any, buffers: TopKBuffers) -> Any:
    """Return score bits that at least `k` scores reach, and few more: the `k`-th largest maximum of some stripes.

    Stripe s holds the scores s, s + stripe_count, s + 2 * stripe_count and so on, so finding the maxima vectorizes.
    """
    maxima = buffers.stripe_maxima
    stripe_count = (uint64(k) * uint64(3) // uint64(2) + VECTOR_LENGTH) // VECTOR_LENGTH * VECTOR_LENGTH
    if size < stripe_count + stripe_count:
        return uint32(0)
    for stripe in range(stripe_count):
        maxima[stripe] = score_bits[stripe]
    for start in range(stripe_count, size - stripe_count + ONE, stripe_count):
        for stripe in range(stripe_count):
            maxima[stripe] = max(maxima[stripe], score_bits[start + stripe])
    if stripe_count == VECTOR_LENGTH:
        threshold = uint32(0)
        for stripe in range(VECTOR_LENGTH):
            rank = uint32(0)
            for other_stripe in range(VECTOR_LENGTH):
                rank += uint32(maxima[other_stripe] >= maxima[stripe])
            threshold = max(threshold, maxima[stripe] if rank >= k else uint32(0))
        return threshold
    for stripe in range(stripe_count):
        buffers.candidates[stripe] = (uint64(maxima[stripe]) << SCORE_SHIFT) | stripe
    return uint32(partition_top_k(buffers.candidates, stripe_count, k) >> SCORE_SHIFT)


@jit_helper
def select_top_k(score_bits: Array, columns: Array, size: Any, min_bits: Any, k: Any, buffers: TopKBuffers) -> Any:
    """Pack the `k` largest of `score_bits[:size]` that reach `min_bits` into `buffers.candidates`, in any order.

    Returns their number.
    """
    candidates = buffers.candidates
    size = uint64(size)
    k = uint64(k)
    threshold = uint64(max(min_bits, _estimate_threshold(score_bits, size, k, buffers))) << SCORE_SHIFT
    capacity = uint64(3) * k + uint64(64)
    candidate_count = uint64(0)
    for start in range(uint64(0), size, VECTOR_LENGTH):
        # One vector comparison finds the few scores that can exceed the threshold.
        in_bounds_mask = (ONE << min(size - start, VECTOR_LENGTH)) - ONE
        mask = mask_at_least(score_bits, start, uint32(threshold >> SCORE_SHIFT)) & in_bounds_mask
        while mask:
            position = start + uint64(trailing_zeros(mask))
            mask &= mask - ONE
            candidate = pack_candidate(score_bits[position], columns[position])
            candidates[candidate_count] = candidate
            candidate_count += uint64(candidate > threshold)
        if candidate_count >= capacity:
            threshold = partition_top_k(candidates, candidate_count, k)
            candidate_count = k
    if candidate_count > k:
        if candidate_count <= MAX_SMALL_SORT_SIZE:
            sort_descending(candidates, candidate_count)
        else:
            partition_top_k(candidates, candidate_count, k)
    return min(candidate_count, k)

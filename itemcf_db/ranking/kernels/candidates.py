"""Candidate generation: a row's preranked items, followed by its scored and the popular items, merged by score."""

from typing import Any

import numpy as np
from numpy import int64, uint32, uint64

from itemcf_db.engine.csr import Array, Csr
from itemcf_db.engine.jit import jit_helper
from itemcf_db.engine.sorting import sort_descending
from itemcf_db.engine.top_k import SCORE_SHIFT, TopKBuffers, pack_candidate, select_top_k, unpack_column
from itemcf_db.ranking.kernels.structures import (
    EXCLUDED,
    GENERATED,
    ORIGIN_CF,
    ORIGIN_POPULAR,
    ORIGIN_PRERANKED,
    ORIGIN_REPEAT,
    PRUNED,
    REPEATABLE,
    SEEN,
    Candidates,
    PopularItems,
    ScoredItems,
)

SIGN_BIT = uint32(1 << 31)
MIN_SCORE_BITS = uint32(1)
NO_CANDIDATE = uint64(0)  # Every packed candidate is larger.
SKIPPED_POPULAR_FLAGS = SEEN | EXCLUDED | GENERATED | PRUNED


@jit_helper
def encode_score(score: Any) -> Any:
    """Map a float32 `score` of either sign to a positive uint32 with the same order."""
    bits = np.float32(score + np.float32(0)).view(uint32)  # Adding zero turns -0.0 into 0.0.
    return uint32(~bits) if bits & SIGN_BIT else uint32(bits | SIGN_BIT)


@jit_helper
def decode_score(score_bits: Any) -> Any:
    return uint32(score_bits ^ SIGN_BIT if score_bits & SIGN_BIT else ~score_bits).view(np.float32)


@jit_helper
def add_preranked_candidates(preranked: Csr, row: int, is_allowed: Array, flags: Array, candidates: Candidates) -> int:
    """Write the allowed preranked items of `row` to the start of `candidates`, and return their number."""
    start = preranked.indptr[row]
    candidate_count = 0
    for entry in range(start, preranked.indptr[row + 1]):
        item = preranked.indices[entry]
        if is_allowed[item] and not flags[item] & EXCLUDED:
            candidates.items[candidate_count] = item
            candidates.scores[candidate_count] = preranked.data[entry]
            candidates.origins[candidate_count] = ORIGIN_PRERANKED + entry - start
            candidate_count += 1
    return candidate_count


@jit_helper
def sort_preranked_candidates(
    preranked: Csr, row: int, candidates: Candidates, preranked_count: int, sort_buffer: Array
) -> None:
    """Sort the preranked candidates by their boosted scores. Their origins break ties, so the sort is stable."""
    for position in range(preranked_count):
        score_bits = encode_score(candidates.scores[position])
        sort_buffer[position] = pack_candidate(score_bits, uint32(candidates.origins[position]))
    sort_descending(sort_buffer, uint64(preranked_count))
    for position in range(preranked_count):
        origin = int64(unpack_column(sort_buffer[position]))
        candidates.items[position] = preranked.indices[preranked.indptr[row] + origin - ORIGIN_PRERANKED]
        candidates.scores[position] = decode_score(uint32(sort_buffer[position] >> SCORE_SHIFT))
        candidates.origins[position] = origin


@jit_helper
def generate_candidates(
    scored: ScoredItems,
    scored_count: Any,
    popular: PopularItems,
    depth: int,
    flags: Array,
    top_k: TopKBuffers,
    candidates: Candidates,
    preranked_count: int,
) -> tuple[int, bool]:
    """Write the `depth` best scored or popular items to `candidates`, after its `preranked_count` preranked ones.

    Returns the number of candidates, and whether they are exhaustive, so that a deeper round would add none.
    """
    item_count = len(flags)
    depth = min(depth, item_count)
    top_count = int64(select_top_k(scored.score_bits, scored.items, scored_count, MIN_SCORE_BITS, depth, top_k))
    sort_descending(top_k.candidates, uint64(top_count))

    # An item's CF score is >= its popularity score, so its duplicate in `popular` is already flagged GENERATED.
    top_position = 0
    popular_position = 0
    popular_count = len(popular.items)
    candidate_count = preranked_count
    max_candidate_count = preranked_count + depth
    while candidate_count < max_candidate_count:
        while popular_position < popular_count and flags[popular.items[popular_position]] & SKIPPED_POPULAR_FLAGS:
            popular_position += 1
        next_scored = top_k.candidates[top_position] if top_position < top_count else NO_CANDIDATE
        next_popular = NO_CANDIDATE
        if popular_position < popular_count:
            score_bits = encode_score(popular.scores[popular_position])
            next_popular = pack_candidate(score_bits, uint32(popular.items[popular_position]))
        best = max(next_scored, next_popular)
        if best == NO_CANDIDATE:
            break
        is_cf = next_scored >= next_popular
        top_position += int(is_cf)

        item = unpack_column(best)
        origin = ORIGIN_CF if is_cf else ORIGIN_POPULAR
        candidates.items[candidate_count] = item
        candidates.scores[candidate_count] = decode_score(uint32(best >> SCORE_SHIFT))
        candidates.origins[candidate_count] = ORIGIN_REPEAT if flags[item] & REPEATABLE else origin
        flags[item] |= GENERATED
        candidate_count += 1

    for position in range(candidate_count):
        candidates.order[position] = position
        flags[candidates.items[position]] &= ~GENERATED
    return candidate_count, candidate_count < max_candidate_count or depth == item_count

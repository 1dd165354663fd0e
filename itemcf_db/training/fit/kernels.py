"""The compiled loops of the fit. They take the number of signals at run time, so one compilation serves every log."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy import float32, int64, uint8, uint32, uint64

from itemcf_db.engine.csr import Array, Csr
from itemcf_db.engine.jit import jit, jit_helper
from itemcf_db.engine.top_k import VECTOR_LENGTH, TopKBuffers, allocate_top_k_buffers, select_top_k, unpack_column

# The bit flags of an item in a case.
SEEN = uint8(1)  # It is a candidate only as a repeat.
REQUIRED = uint8(2)  # It is a candidate whatever its evidence.
HIT = uint8(4)

CANDIDATES_BY_EVIDENCE = 30  # From each of two orders: by evidence alone, and by evidence times the item's prior.
CANDIDATES_BY_POPULARITY = 20  # From each row of `CaseArrays.popular_items`.
NO_ROW = -1


class CaseArrays(NamedTuple):
    """The cases of one fold."""

    # By case, a row of `edges` for each history item and signal. `data` has the signal's index and the amount.
    sources: Csr
    flagged_items: Csr  # By case, the items with nonzero flags. An item may occur several times.
    edges: Csr
    item_priors: Array
    popular_items: Array  # Each row is an order of the items.


class Candidates(NamedTuple):
    """Case c has the next `counts[c]` rows. `sums` has a column for each history signal: its similarity * amount."""

    counts: Array
    items: Array
    flags: Array
    sums: Array


class CandidateBuffers(NamedTuple):
    """The first three are indexed by item, and are reset after each case."""

    flags: Array
    evidence: Array
    rows: Array  # The item's row in the output, or NO_ROW.
    amount_totals: Array
    reached_items: Array
    scores: Array
    score_bits: Array  # A uint32 view of `scores`.
    top_k: TopKBuffers


@dataclass
class CandidateJob:
    """Everything that a thread or a cluster worker needs to find the candidates of a range of cases."""

    cases: CaseArrays
    signal_count: int

    def run(self, first_case: int, end_case: int) -> Candidates:
        cases = self.cases
        item_count = len(cases.item_priors)
        rows_per_case = 2 * CANDIDATES_BY_EVIDENCE + CANDIDATES_BY_POPULARITY * len(cases.popular_items)
        flagged_count = int(cases.flagged_items.indptr[end_case] - cases.flagged_items.indptr[first_case])
        capacity = (end_case - first_case) * rows_per_case + flagged_count
        output = Candidates(
            counts=np.empty(end_case - first_case, np.int32),
            items=np.empty(capacity, np.int32),
            flags=np.empty(capacity, np.uint8),
            sums=np.zeros((capacity, self.signal_count)),
        )
        scores = np.zeros(item_count + int(VECTOR_LENGTH) + 1, np.float32)
        buffers = CandidateBuffers(
            flags=np.zeros(item_count, np.uint8),
            evidence=np.zeros(item_count),
            rows=np.full(item_count, NO_ROW, np.int32),
            amount_totals=np.zeros(self.signal_count),
            reached_items=np.zeros(len(scores), np.uint32),
            scores=scores,
            score_bits=scores.view(np.uint32),
            top_k=allocate_top_k_buffers(CANDIDATES_BY_EVIDENCE),
        )
        size = _find_candidates(first_case, end_case, cases, buffers, output)
        return Candidates(
            output.counts, output.items[:size], output.flags[:size], output.sums[:size].astype(np.float32)
        )


@jit_helper
def _add_candidate(item: Any, size: int, buffers: CandidateBuffers, output: Candidates) -> int:
    if buffers.rows[item] != NO_ROW:
        return size
    buffers.rows[item] = size
    output.items[size] = item
    output.flags[size] = buffers.flags[item]
    return size + 1


@jit_helper
def _sum_evidence(case: int, cases: CaseArrays, buffers: CandidateBuffers) -> Any:
    """Sum the contributions of all signals, each scaled to a total amount of 1. Return the number of reached items."""
    sources = cases.sources
    edges = cases.edges
    evidence = buffers.evidence
    for signal in range(len(buffers.amount_totals)):
        buffers.amount_totals[signal] = 0
    for source in range(sources.indptr[case], sources.indptr[case + 1]):
        buffers.amount_totals[int64(sources.data[0, source])] += sources.data[1, source]
    reached_count = uint64(0)
    for source in range(sources.indptr[case], sources.indptr[case + 1]):
        share = sources.data[1, source] / buffers.amount_totals[int64(sources.data[0, source])]
        edge_row = sources.indices[source]
        for edge in range(uint64(edges.indptr[edge_row]), uint64(edges.indptr[edge_row + 1])):
            item = uint64(edges.indices[edge])
            total = evidence[item]
            buffers.reached_items[reached_count] = item
            evidence[item] = total + share * edges.data[edge]
            reached_count += uint64((total == 0) & (evidence[item] > 0))
    return reached_count


@jit
def _find_candidates(
    first_case: int, end_case: int, cases: CaseArrays, buffers: CandidateBuffers, output: Candidates
) -> int:
    """Write the items that could reach a top 10 under some weights, with each signal's sum. Return the row count."""
    sources = cases.sources
    edges = cases.edges
    flagged = cases.flagged_items
    size = int(int64(0))
    for case in range(first_case, end_case):
        case_start = size
        flagged_entries = range(flagged.indptr[case], flagged.indptr[case + 1])
        for entry in flagged_entries:
            buffers.flags[flagged.indices[entry]] |= flagged.data[0, entry]
        for entry in flagged_entries:
            if flagged.data[0, entry] & REQUIRED:
                size = _add_candidate(int64(flagged.indices[entry]), size, buffers, output)

        reached_count = _sum_evidence(case, cases, buffers)
        for uses_prior in range(2):
            for position in range(reached_count):
                reached_item = buffers.reached_items[position]
                score = buffers.evidence[reached_item] * (cases.item_priors[reached_item] if uses_prior else 1.0)
                buffers.scores[position] = float32(0 if buffers.flags[reached_item] & SEEN else score)
            top_count = select_top_k(
                buffers.score_bits,
                buffers.reached_items,
                reached_count,
                uint32(1),
                CANDIDATES_BY_EVIDENCE,
                buffers.top_k,
            )
            for position in range(top_count):
                size = _add_candidate(int64(unpack_column(buffers.top_k.candidates[position])), size, buffers, output)
        for position in range(reached_count):
            buffers.evidence[buffers.reached_items[position]] = 0

        for order in range(len(cases.popular_items)):
            unseen_count = 0
            for position in range(cases.popular_items.shape[1]):
                item = int64(cases.popular_items[order, position])
                if not buffers.flags[item] & SEEN:
                    size = _add_candidate(item, size, buffers, output)
                    unseen_count += 1
                    if unseen_count == CANDIDATES_BY_POPULARITY:
                        break

        for source in range(sources.indptr[case], sources.indptr[case + 1]):
            signal = uint64(sources.data[0, source])
            amount = sources.data[1, source]
            edge_row = sources.indices[source]
            for edge in range(uint64(edges.indptr[edge_row]), uint64(edges.indptr[edge_row + 1])):
                row = buffers.rows[uint64(edges.indices[edge])]
                if row != NO_ROW:
                    output.sums[uint64(row), signal] += amount * edges.data[edge]

        output.counts[case - first_case] = size - case_start
        for row in range(case_start, size):
            buffers.rows[output.items[row]] = NO_ROW
        for entry in flagged_entries:
            buffers.flags[flagged.indices[entry]] = 0
    return size


@jit
def select_top_rows(indptr: Array, scores: Array, items: Array, min_score: float, top_rows: Array) -> None:
    """Fill each row of `top_rows`, which holds NO_ROW, with a case's best rows above `min_score`. Ties go by item."""
    length = top_rows.shape[1]
    for case in range(len(top_rows)):
        for row in range(indptr[case], indptr[case + 1]):
            if scores[row] <= min_score:
                continue
            position = length
            while position > 0:
                other = top_rows[case, position - 1]
                if other != NO_ROW and (scores[other], items[row]) > (scores[row], items[other]):
                    break
                if position < length:
                    top_rows[case, position] = other
                position -= 1
            if position < length:
                top_rows[case, position] = row

"""A join of given pairs only: for each (row, col), the K keys with the highest weight that both sides have."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy import uint64

from itemcf_db.engine.csr import Array, Csr, build_csr
from itemcf_db.engine.jit import jit
from itemcf_db.engine.join_job import JoinEntries
from itemcf_db.engine.thread_pool import ThreadPool
from itemcf_db.engine.top_k import (
    VECTOR_LENGTH,
    TopKBuffers,
    allocate_top_k_buffers,
    get_score_bits,
    select_top_k,
    unpack_column,
    unpack_score,
)

MAX_BLOCK_SIZE = 1 << 22  # In output entries.
MIN_WEIGHT = 1e-38  # A key that the left row lacks has weight 0, and so falls below this.


class SharedKeys(NamedTuple):
    """One entry for each selected key of each pair."""

    pair_indices: Array
    left_weights: Array
    right_values: Array


class SharedKeyBuffers(NamedTuple):
    weights_by_key: Array
    values_by_key: Array
    weight_bits: Array
    top_k: TopKBuffers


def select_top_shared_keys(
    rows: Array,
    cols: Array,
    left_entries: JoinEntries,
    left_weights: Array,
    right_entries: JoinEntries,
    right_values: Array,
    k: int,
    thread_count: int,
) -> Iterator[SharedKeys]:
    """Yield, in blocks, the top `k` shared keys of each pair (`rows[i]`, `cols[i]`). A tie goes to the lower key."""
    key_count = 1 + int(max(left_entries.keys.max(initial=0), right_entries.keys.max(initial=0)))
    k = min(k, key_count)
    left = _group_by_member(left_entries, left_weights, rows, thread_count)
    right = _group_by_member(right_entries, right_values, cols, thread_count)
    pair_order = np.argsort(rows, kind="stable")
    max_output_counts = np.minimum(np.diff(right.indptr)[cols], k)

    def run_block(pair_indices: Array) -> SharedKeys:
        capacity = int(max_output_counts[pair_indices].sum())
        output = SharedKeys(np.empty(capacity, np.int32), np.empty(capacity, np.float32), np.empty(capacity))
        buffers = SharedKeyBuffers(
            weights_by_key=np.zeros(key_count, np.float32),
            values_by_key=np.zeros(key_count),
            weight_bits=np.empty(key_count + int(VECTOR_LENGTH), np.uint32),
            top_k=allocate_top_k_buffers(k),
        )
        size = _join_pairs(rows[pair_indices], cols[pair_indices], k, left, right, buffers, output)
        return SharedKeys(
            pair_indices[output.pair_indices[:size]], output.left_weights[:size], output.right_values[:size]
        )

    # Only one block per thread is in memory at a time.
    round_count = 1 + int(max_output_counts.sum()) // (MAX_BLOCK_SIZE * thread_count)
    blocks = np.array_split(pair_order, round_count * thread_count)
    with ThreadPool(thread_count) as pool:
        for start in range(0, len(blocks), thread_count):
            yield from pool.map(run_block, blocks[start : start + thread_count])


def _group_by_member(entries: JoinEntries, values: Array, requested_members: Array, thread_count: int) -> Csr:
    member_count = 1 + int(max(entries.members.max(initial=0), requested_members.max(initial=0)))
    matrix = build_csr(entries.members, member_count, entries.keys, values[None], thread_count)
    return matrix._replace(data=matrix.data[0])


@jit
def _join_pairs(
    rows: Array, cols: Array, k: int, left: Csr, right: Csr, buffers: SharedKeyBuffers, output: SharedKeys
) -> int:
    """Fill `output` for pairs that are sorted by row, and return its size."""
    weights_by_key = buffers.weights_by_key
    values_by_key = buffers.values_by_key
    output_size = 0
    for pair in range(len(rows)):
        row = rows[pair]
        if pair == 0 or row != rows[pair - 1]:
            if pair:
                previous_row = rows[pair - 1]
                for entry in range(left.indptr[previous_row], left.indptr[previous_row + 1]):
                    weights_by_key[left.indices[entry]] = 0
            for entry in range(left.indptr[row], left.indptr[row + 1]):
                weights_by_key[left.indices[entry]] = left.data[entry]

        start = uint64(right.indptr[cols[pair]])
        end = uint64(right.indptr[cols[pair] + 1])
        for entry in range(start, end):
            key = right.indices[entry]
            buffers.weight_bits[entry - start] = get_score_bits(weights_by_key[key])
            values_by_key[key] = right.data[entry]

        keys = right.indices[start:end]
        top_count = select_top_k(buffers.weight_bits, keys, end - start, get_score_bits(MIN_WEIGHT), k, buffers.top_k)
        for position in range(top_count):
            candidate = buffers.top_k.candidates[position]
            output.pair_indices[output_size] = pair
            output.left_weights[output_size] = unpack_score(candidate)
            output.right_values[output_size] = values_by_key[unpack_column(candidate)]
            output_size += 1
    return output_size

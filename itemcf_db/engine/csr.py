"""Builds compressed sparse row (CSR) matrices with a parallel counting sort, and other array utilities."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from itemcf_db.engine.jit import jit
from itemcf_db.engine.thread_pool import ThreadPool

type Array = NDArray[Any]

MIN_PARALLEL_LENGTH = 200_000
GATHER_CHUNK_SIZE = 1 << 16
CACHE_LINE_BYTES = 64


class Csr(NamedTuple):
    """Row r holds the entries from `indptr[r]` up to `indptr[r + 1]` of `indices`, and of the last axis of `data`."""

    indptr: Array
    indices: Array
    data: Array


def choose_index_dtype(size: int) -> type[np.unsignedinteger[Any]]:
    """Return the narrowest dtype for indices below `size`. The kernels are bound by memory traffic."""
    return np.uint16 if size <= 1 << 16 else np.uint32


def allocate_aligned_zeros(size: int, dtype: type) -> Array:
    """Return at least `size` zeros that start at a cache line, so that no vector of sums straddles two lines."""
    zeros: Array = np.zeros(size + 16, dtype)
    offset = -zeros.ctypes.data % CACHE_LINE_BYTES // zeros.itemsize
    return zeros[offset:]


def gather_values(source: Array, indices: Array, thread_count: int) -> Array:
    """Return `source[indices]`. It works in chunks, because NumPy first makes a 64-bit copy of `indices`."""
    result = np.empty(len(indices), source.dtype)

    def gather_partition(partition: slice) -> None:
        for start in range(partition.start, partition.stop, GATHER_CHUNK_SIZE):
            chunk = slice(start, min(start + GATHER_CHUNK_SIZE, partition.stop))
            source.take(indices[chunk], out=result[chunk], mode="wrap")

    with ThreadPool(thread_count) as pool:
        list(pool.map(gather_partition, _split_range(len(indices), thread_count)))
    return result


def build_csr(rows: Array, row_count: int, indices: Array, data: Array, thread_count: int) -> Csr:
    """Sort `indices`, and each row of the matrix `data`, by `rows`. The sort is stable, and takes linear time."""
    # Each partition needs `row_count` counters, so many rows allow only few partitions.
    partitions = _split_range(len(rows), min(thread_count, 1 + len(rows) // (row_count + 1)))
    counts = np.zeros((len(partitions), row_count), np.uint32)
    result = Csr(np.zeros(row_count + 1, np.uint32), np.empty_like(indices), np.empty_like(data))

    def scatter_partition(partition: slice, offsets: Array) -> None:
        for source, target in zip([indices, *data], [result.indices, *result.data], strict=True):
            _scatter_values(rows[partition], offsets.copy(), source[partition], target)

    with ThreadPool(thread_count) as pool:
        list(pool.map(count_occurrences, (rows[partition] for partition in partitions), counts))
        np.cumsum(counts.sum(axis=0), out=result.indptr[1:])
        partition_offsets = result.indptr[:-1] + np.cumsum(counts, axis=0, dtype=np.uint32) - counts
        list(pool.map(scatter_partition, partitions, partition_offsets))
    return result


def stack_rows(tables: list[Csr]) -> Csr:
    """Concatenate the rows of `tables`. A single table's edges are not copied."""
    row_lengths = np.concatenate([np.diff(table.indptr) for table in tables])
    indptr = np.cumulative_sum(row_lengths, dtype=np.int64, include_initial=True)
    if len(tables) == 1:
        return tables[0]._replace(indptr=indptr)
    indices = np.concatenate([table.indices for table in tables])
    return Csr(indptr, indices, np.concatenate([table.data for table in tables]))


@jit
def count_occurrences(values: Array, counts: Array) -> None:
    for value in values:
        counts[value] += 1


@jit
def _scatter_values(rows: Array, offsets: Array, source: Array, target: Array) -> None:
    """Copy each element of `source` to the next offset of its row in `target`."""
    for index in range(len(rows)):
        offset = offsets[rows[index]]
        target[offset] = source[index]
        offsets[rows[index]] = offset + 1


def _split_range(length: int, thread_count: int) -> list[slice]:
    partition_count = thread_count if length >= MIN_PARALLEL_LENGTH else 1
    boundaries = (length * index // partition_count for index in range(partition_count + 1))
    return [slice(start, end) for start, end in pairwise(boundaries)]

"""Runs a join job over blocks of rows, and yields the top K pairs of each row."""

from collections import deque
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from itemcf_db import progress
from itemcf_db.engine.csr import Array
from itemcf_db.engine.executors import KernelExecutor
from itemcf_db.engine.join_arrays import PairBlock
from itemcf_db.engine.join_job import JoinJob, NonFiniteCount, SelfJoin, create_join_job
from itemcf_db.engine.plan_parser import Aggregation
from itemcf_db.engine.row_heaps import allocate_row_heaps, collect_pairs, push_pairs

# Costs are measured in joined entries.
MIN_BLOCK_COST = 1_000_000
MAX_BLOCK_COST = 100_000_000  # A block ends soon enough for Ctrl-C to take effect immediately.
SCORED_PAIR_COST = 4
OUTPUT_PAIR_COST = 40
MAX_BLOCK_PAIRS = 1_000_000
BLOCKS_PER_WORKER = 12
EXTRA_QUEUED_BLOCKS = 2


class TopPairs:
    """For each row, the `k` columns whose score, the first output of `aggregation`, is highest and >= `min_score`.

    Iteration yields blocks of whole rows, in row order. Afterwards, `non_finite` counts the non-finite scores.
    """

    def __init__(
        self, aggregation: Aggregation, join: SelfJoin, executor: KernelExecutor, k: int, min_score: float
    ) -> None:
        self.non_finite = NonFiniteCount()
        self._executor = executor
        self._tie_order = join.tie_order
        self._members_by_tie_order = np.argsort(join.tie_order).astype(np.int32)
        self._job = create_join_job(aggregation, join, k, executor.threads)
        self._thresholds = np.full(join.row_count, min_score, np.float32)

    def __iter__(self) -> Iterator[PairBlock]:
        blocks = [self._merge_blocks()] if self._job.is_symmetric else self._run_blocks()
        for block in blocks:
            yield block._replace(cols=self._members_by_tie_order.take(block.cols))

    def _merge_blocks(self) -> PairBlock:
        """A symmetric job emits a pair for both of its rows, so no row is complete before the last block."""
        heaps = allocate_row_heaps(len(self._thresholds), self._job.k)
        for block in self._run_blocks():
            push_pairs(heaps, self._thresholds, block)
        return collect_pairs(heaps, self._tie_order)

    def _run_blocks(self) -> Iterator[PairBlock]:
        with self._executor.distribute_job(self._job) as (submit, worker_count):
            row_ranges = deque(pairwise(_choose_block_boundaries(self._job, worker_count).tolist()))
            block_count = len(row_ranges)
            queue_length = min(block_count, worker_count + EXTRA_QUEUED_BLOCKS)
            futures = deque(submit(*row_ranges.popleft(), self._thresholds) for _ in range(queue_length))
            while futures:
                block, non_finite = futures.popleft().result()
                if row_ranges:
                    futures.append(submit(*row_ranges.popleft(), self._thresholds))
                self._record_non_finite(non_finite)
                progress.report_progress(1 - (len(row_ranges) + len(futures)) / block_count)
                yield block

    def _record_non_finite(self, non_finite: NonFiniteCount) -> None:
        if non_finite.pair_count:
            self.non_finite = NonFiniteCount(
                pair_count=self.non_finite.pair_count + non_finite.pair_count,
                row=int(self._members_by_tie_order[non_finite.row]) if self._job.is_symmetric else non_finite.row,
                col=int(self._members_by_tie_order[non_finite.col]),
            )


def _choose_block_boundaries(job: JoinJob, worker_count: int) -> Array:
    """Split the rows of `job` into blocks of about equal cost, several for each worker."""
    join_sizes = job.layout.join_sizes
    if not len(join_sizes):
        return np.zeros(1, np.int64)
    scored_counts = np.minimum(join_sizes, job.col_count)
    output_counts = np.minimum(join_sizes, job.k)
    cumulative_costs = np.cumsum(join_sizes + scored_counts * SCORED_PAIR_COST + output_counts * OUTPUT_PAIR_COST + 1)
    total_cost = cumulative_costs[-1]
    min_block_count = min(worker_count * BLOCKS_PER_WORKER, 1 + total_cost // MIN_BLOCK_COST)
    block_count = max(min_block_count, total_cost // MAX_BLOCK_COST, output_counts.sum() // MAX_BLOCK_PAIRS)
    inner_boundaries = np.searchsorted(cumulative_costs, np.linspace(0, total_cost, block_count + 1)[1:-1])
    return np.unique([0, *inner_boundaries, len(join_sizes)])

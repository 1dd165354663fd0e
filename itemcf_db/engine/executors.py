"""Runs the blocks of a kernel job on local threads, or on a Dask cluster."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from itemcf_db.database.executor import Database
from itemcf_db.engine.cluster import ClusterJob
from itemcf_db.engine.thread_pool import ThreadPool
from itemcf_db.options.execution import RunOptions


class Runnable[**Arguments, Result](Protocol):
    def run(self, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result: ...


@dataclass(frozen=True)
class KernelExecutor:
    """Uses the Dask cluster at the address `scheduler`, or `threads` local threads if that is None."""

    threads: int
    scheduler: str | None = None

    @contextmanager
    def distribute_job[**Arguments, Result](
        self, job: Runnable[Arguments, Result]
    ) -> Iterator[tuple[Callable[Arguments, Future[Result]], int]]:
        """Send `job` to the workers. Yield a function that submits one call of `job.run`, and the worker count."""
        with ExitStack() as stack:
            run_block: Callable[..., Result]
            if self.scheduler:
                cluster_job = ClusterJob(self.scheduler, job, stack)
                run_block = cluster_job.run
                worker_count = cluster_job.worker_count
                # Each local thread waits for one block. A second thread per worker keeps its next block queued.
                thread_count = 2 * worker_count
            else:
                run_block = job.run
                worker_count = thread_count = self.threads
            pool = ThreadPool(thread_count, "itemcf-kernel")
            stack.callback(pool.shutdown, wait=False, cancel_futures=True)
            yield partial(pool.submit, run_block), worker_count


def create_executor(db: Database, run: RunOptions) -> KernelExecutor:
    return KernelExecutor(db.fetch_value("SELECT current_setting('threads')"), run.scheduler)

"""Runs a kernel job on a Dask cluster."""

import hashlib
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

lazy import distributed

from itemcf_db.errors import ItemCFError, OptionError
from itemcf_db.messages import Option

CONNECT_TIMEOUT_SECONDS = 10
MAX_ATTEMPTS = 4


class ClusterJob:
    """A `job` that is scattered to the workers of the scheduler at `address`. `stack` closes the connection.

    Dask drops redundant replicas, so the last one can be lost with its worker. The job is then scattered again.
    """

    def __init__(self, address: str, job: Any, stack: ExitStack) -> None:
        try:
            client_class: Any = distributed.Client
        except ImportError as error:
            raise OptionError(
                t'{Option("scheduler")} needs Dask. Install the extra: pip install ".[cluster]"'
            ) from error
        self._address = address
        self._job = job
        self._scatter_lock = threading.Lock()
        self._scattered_job: Any = None
        with self._translate_errors():
            client = client_class(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
            self._client = stack.enter_context(client)
            self._client.wait_for_workers(1, timeout=CONNECT_TIMEOUT_SECONDS)
            self.worker_count: int = max(sum(self._client.nthreads().values()), 1)

    def run(self, *arguments: Any, **keywords: Any) -> Any:
        """Call the job's `run` on a worker, and wait for the result."""
        scattered_job = None
        failure_count = 0
        with self._translate_errors():
            while True:
                try:
                    scattered_job = self._scatter_job(lost_job=scattered_job)
                    future = self._client.submit(type(self._job).run, scattered_job, *arguments, pure=False, **keywords)
                    return future.result()
                except (CancelledError, OSError) as error:
                    failure_count += 1
                    is_retryable = self._client.status == "running" and not isinstance(error, TimeoutError)
                    if failure_count == MAX_ATTEMPTS or not is_retryable:
                        raise

    def _scatter_job(self, lost_job: Any) -> Any:
        """Return the future of the scattered job. Of the calls that report one `lost_job`, only the first scatters."""
        with self._scatter_lock:
            if self._scattered_job is lost_job or self._scattered_job is None:
                self._scattered_job = None
                self._client.wait_for_workers(1, timeout=CONNECT_TIMEOUT_SECONDS)
                self._validate_package_versions()
                (self._scattered_job,) = self._client.scatter([self._job], broadcast=True, hash=False)
            return self._scattered_job

    def _validate_package_versions(self) -> None:
        # A nested function is pickled by value, so it also runs where the package is not installed.
        def hash_package() -> str | None:
            package = find_spec("itemcf_db")
            if not package:
                return None
            files = sorted(Path(package.origin or "").parent.rglob("*.py"), key=Path.as_posix)
            return hashlib.sha256("".join(file.read_text("utf-8") for file in files).encode()).hexdigest()

        remote_hashes = {"scheduler": self._client.run_on_scheduler(hash_package)}
        for address, worker_hash in self._client.run(hash_package).items():
            remote_hashes[f"worker at {address}"] = worker_hash
        local_hash = hash_package()
        for process_name, remote_hash in remote_hashes.items():
            if remote_hash != local_hash:
                problem = "has another version of" if remote_hash else "lacks"
                raise ItemCFError(
                    f"In the Dask cluster at {self._address}, the {process_name} {problem} itemcf-db. "
                    "Install the same version as on this machine on the scheduler and every worker, and restart them."
                )

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except ItemCFError:
            raise
        except Exception as error:  # Dask re-raises any exception of a remote process.
            raise ItemCFError(
                f"The Dask cluster at {self._address} failed: {str(error).rstrip('.') or type(error).__name__}. "
                "Check that it has workers, with itemcf-db installed."
            ) from error

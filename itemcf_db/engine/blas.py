"""Thread limits for BLAS and LAPACK, whose thread pools are separate from DuckDB's and from ours."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import scipy.linalg  # noqa: F401  # threadpoolctl controls only the libraries that are loaded.
from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

_libraries = ThreadpoolController().select(user_api="blas")
_lock = threading.RLock()


@contextmanager
def limit_blas_threads(max_threads: int) -> Iterator[Callable[[], object]]:
    """Lower BLAS to at most `max_threads`. Callers are serialized, because most builds have one limit per process.

    Yields an initializer for short-lived worker threads, which builds with a thread-local limit need.
    """
    with _lock:
        # A lower count, as from OPENBLAS_NUM_THREADS, is never raised.
        limits = {library["filepath"]: min(library["num_threads"], max_threads) for library in _libraries.info()}
        with _libraries.limit(limits=limits):
            yield partial(_libraries.limit, limits=limits)


def _reset_lock() -> None:
    global _lock
    _lock = threading.RLock()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_reset_lock)

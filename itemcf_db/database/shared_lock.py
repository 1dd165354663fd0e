"""A readers-writer lock for threads."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager


class SharedLock:
    """Shared mode is reentrant, and a thread that holds the lock in shared mode may also acquire it exclusively."""

    def __init__(self) -> None:
        self._condition = threading.Condition()
        self._shared_counts: Counter[int] = Counter()  # By thread id.
        self._exclusive_thread_id: int | None = None

    @contextmanager
    def acquire_shared(self) -> Iterator[None]:
        thread_id = threading.get_ident()
        with self._condition:
            self._condition.wait_for(
                lambda: self._exclusive_thread_id in (None, thread_id) or thread_id in self._shared_counts
            )
            self._shared_counts[thread_id] += 1
        try:
            yield
        finally:
            with self._condition:
                self._shared_counts -= Counter([thread_id])  # Subtraction also removes a count of zero.
                self._condition.notify_all()

    @contextmanager
    def acquire_exclusive(self) -> Iterator[None]:
        """Block new shared holders, and wait for the current ones. Only one thread at a time may call this."""
        thread_id = threading.get_ident()
        try:
            with self._condition:
                self._exclusive_thread_id = thread_id
                self._condition.wait_for(lambda: self._shared_counts.keys() <= {thread_id})
            yield
        finally:
            with self._condition:
                self._exclusive_thread_id = None
                self._condition.notify_all()

"""A thread pool that still accepts work from a thread that outlives the main thread."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any


class ThreadPool(ThreadPoolExecutor):
    """Python shuts down every pool when the main thread ends. From then on, `submit` runs the function inline."""

    def submit[T](self, function: Callable[..., T], /, *arguments: Any, **keywords: Any) -> Future[T]:
        try:
            return super().submit(function, *arguments, **keywords)
        except RuntimeError as error:
            # After any other error the call may already be queued, and it must not run twice.
            if "futures after interpreter shutdown" not in str(error):
                raise
        future: Future[T] = Future()
        future.set_result(function(*arguments, **keywords))
        return future

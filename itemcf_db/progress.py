"""Progress of long operations. The library reports named steps, and the CLI draws them."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

log = logging.getLogger("itemcf_db")

# Receives the label of the outermost step and the completed fraction, if known. Both are None when that step ends.
type ProgressListener = Callable[[str | None, float | None], None]
progress_listener: ContextVar[ProgressListener | None] = ContextVar("progress_listener", default=None)
# Each receives True when a kernel starts to compile and False when it finishes, on any thread.
compile_listeners: list[Callable[[bool], None]] = []

_step_labels: ContextVar[tuple[str, ...]] = ContextVar("step_labels", default=())
_in_counted_step: ContextVar[bool] = ContextVar("in_counted_step", default=False)


class Terminated(KeyboardInterrupt):
    """The process received SIGTERM or SIGHUP. Unlike Ctrl-C, this never means "continue with a partial result"."""


def report_progress(fraction: float | None) -> None:
    """Report the completed `fraction` of the current step, unless an enclosing step reports its own."""
    if not _in_counted_step.get():
        _notify_listener(fraction)


def _notify_listener(fraction: float | None) -> None:
    listener = progress_listener.get()
    labels = _step_labels.get()
    if listener and labels:
        listener(labels[0], fraction)


@contextmanager
def progress_step(label: str) -> Iterator[None]:
    """Label a block of work for the progress bar and the log."""
    token = _step_labels.set((*_step_labels.get(), label))
    start_time = time.perf_counter()
    try:
        yield
        log.debug("%s: %.3f s", label, time.perf_counter() - start_time)
    finally:
        _step_labels.reset(token)
        listener = progress_listener.get()
        if listener and not _step_labels.get():
            listener(None, None)


@contextmanager
def counted_progress_step(label: str) -> Iterator[Callable[[float], None]]:
    """A step that reports its completed fraction through the yielded function. Queries inside it report nothing."""
    report = report_progress if _in_counted_step.get() else _notify_listener
    token = _in_counted_step.set(True)
    try:
        with progress_step(label):
            yield report
    finally:
        _in_counted_step.reset(token)

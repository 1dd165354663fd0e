"""Opening a database file without releasing DuckDB's lock on it.

DuckDB holds a POSIX record lock, which a process loses as soon as it closes any descriptor of the file.
"""

import os
import struct
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path
lazy import fcntl

LOCK_OFFSET = 2**62  # DuckDB locks the whole range, beyond the end of the file too, so a one-byte lock excludes it.

_idle_files: list[FileIO] = []  # Closing one of these would release a lock that another descriptor relies on.
_idle_files_lock = threading.RLock()


@contextmanager
def open_keeping_locks(path: Path, mode: str = "rb") -> Iterator[FileIO]:
    """Open `path`. While the process has another descriptor of the file, this one is pooled instead of closed."""
    file = _take_idle_file(path.stat(), mode) or FileIO(path, mode)
    try:
        yield file
    finally:
        with _idle_files_lock:
            if not file.closed:
                _idle_files.append(file)
            _close_unneeded_idle_files()


@contextmanager
def hold_file_lock(path: Path, read_only: bool) -> Iterator[None]:
    """On Linux, add an open file description lock to DuckDB's. Unlike that one, it survives `shutil.copy(path)`."""
    if sys.platform != "linux":
        yield
        return

    def set_lock(lock_type: int) -> None:
        flock = struct.pack("hhqqi4x", lock_type, os.SEEK_SET, LOCK_OFFSET, 1, 0)
        with suppress(OSError):  # The file system does not support these locks.
            fcntl.fcntl(file, fcntl.F_OFD_SETLK, flock)

    owner_pid = os.getpid()
    with open_keeping_locks(path, "rb" if read_only else "rb+") as file:
        with suppress(OSError):  # The two lock types conflict even within one process.
            fcntl.lockf(file, fcntl.LOCK_UN, 1, LOCK_OFFSET)
        set_lock(fcntl.F_RDLCK if read_only else fcntl.F_WRLCK)
        try:
            yield
        finally:
            if os.getpid() == owner_pid:
                set_lock(fcntl.F_UNLCK)
            else:  # A forked child shares the parent's lock, and must neither release it nor keep it alive.
                file.close()


def _take_idle_file(status: os.stat_result, mode: str) -> FileIO | None:
    with _idle_files_lock:
        for file in _idle_files:
            if file.mode == mode and _is_same_file(file.fileno(), status):
                _idle_files.remove(file)
                file.seek(0)
                return file
    return None


def _close_unneeded_idle_files() -> None:
    """Close each pooled file that the process has no active descriptor of."""
    active_descriptors = _list_open_descriptors() - {file.fileno() for file in _idle_files}
    for file in list(_idle_files):
        status = os.fstat(file.fileno())
        if not any(_is_same_file(descriptor, status) for descriptor in active_descriptors):
            _idle_files.remove(file)
            file.close()


def _list_open_descriptors() -> set[int]:
    with suppress(OSError):
        return set(map(int, os.listdir("/dev/fd")))  # noqa: PTH208
    return set()


def _is_same_file(descriptor: int, status: os.stat_result) -> bool:
    with suppress(OSError):
        return os.path.samestat(os.fstat(descriptor), status)
    return False


def _reset_after_fork() -> None:
    """A child inherits no POSIX record locks, and must not share a file offset with its parent."""
    global _idle_files_lock
    _idle_files_lock = threading.RLock()
    while _idle_files:
        _idle_files.pop().close()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_reset_after_fork)

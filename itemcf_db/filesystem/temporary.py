"""Private temporary directories. Those that a killed process leaves behind are removed by the next process."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO
lazy import fcntl

from itemcf_db.errors import StorageError

DIRECTORY_PREFIX = "itemcf-temporary-"
DIRECTORY_PATTERN = re.compile(rf"{DIRECTORY_PREFIX}[0-9a-f]{{16}}")
# The process that uses a directory keeps this file locked. All releases must agree on the name.
LOCK_FILE_NAME = ".claim"


@contextmanager
def create_temporary_directory(parent: Path | None = None) -> Iterator[Path]:
    """Yield a directory with mode 0700 in `parent`, which defaults to the system's temporary directory."""
    remove_orphaned_directories(parent)
    creator_pid = os.getpid()
    try:
        directory, lock_file = _create_locked_directory(parent or Path(tempfile.gettempdir()))
    except OSError as error:
        if parent:
            raise
        raise StorageError(
            f"Cannot write to the temporary directory: {error.strerror}. Set TMPDIR to another directory."
        ) from error
    try:
        yield directory
    finally:
        lock_file.close()
        if os.getpid() == creator_pid:  # A forked child must not delete its parent's directory.
            shutil.rmtree(directory, ignore_errors=True)


def remove_orphaned_directories(parent: Path | None = None) -> None:
    """Delete the temporary directories in `parent` that no process has locked."""
    with suppress(OSError):
        parent = parent or Path(tempfile.gettempdir())
        names = os.listdir(parent)  # noqa: PTH208 - faster than pathlib, and runs at every start
        for name in filter(DIRECTORY_PATTERN.fullmatch, names):
            directory = parent / name
            with suppress(OSError):
                if not directory.is_symlink() and _is_owned_by_current_user(directory):
                    with _lock_directory(directory):
                        shutil.rmtree(directory, ignore_errors=True)
                    shutil.rmtree(directory)  # Windows cannot delete the lock file until it is closed.


def is_temporary_path(path: Path) -> bool:
    """Whether `path` is in a directory from `create_temporary_directory`."""
    return bool(DIRECTORY_PATTERN.fullmatch(path.parent.name))


def _is_owned_by_current_user(path: Path) -> bool:
    return sys.platform == "win32" or path.stat().st_uid == os.geteuid()


def _create_locked_directory(parent: Path) -> tuple[Path, BinaryIO]:
    """Return a new directory in `parent`, and its open lock file."""
    while True:
        directory = parent.resolve() / f"{DIRECTORY_PREFIX}{os.urandom(8).hex()}"
        directory.mkdir(0o700)
        # Retry if another process removes the directory as an orphan before it is locked.
        with suppress(FileNotFoundError, BlockingIOError):
            return directory, _lock_directory(directory)


def _lock_directory(directory: Path) -> BinaryIO:
    """Return the open lock file of `directory`. Raises OSError if a running process holds the lock."""
    lock_path = directory / LOCK_FILE_NAME
    if sys.platform == "win32":
        lock_path.unlink(missing_ok=True)  # This fails while another process has the file open.
        return lock_path.open("xb")
    lock_file = lock_path.open("ab")
    try:
        fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        lock_path.stat()  # The previous holder of the lock may have deleted the file.
    except OSError:
        lock_file.close()
        raise
    return lock_file

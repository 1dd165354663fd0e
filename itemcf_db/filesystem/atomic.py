"""Atomic file writes: a reader sees either the old content or the new content, never a partial write."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from itemcf_db.errors import StorageError
from itemcf_db.filesystem.paths import copy_permissions, replace_path_in_error
from itemcf_db.filesystem.temporary import create_temporary_directory


@contextmanager
def write_atomically(target: Path) -> Iterator[Path]:
    """Yield a temporary path to write to. It replaces `target` only if the block raises no exception."""
    try:
        with create_temporary_path(target) as temporary_path:
            temporary_path.touch()
            if target.exists():
                temporary_path.chmod(target.stat().st_mode | stat.S_IWUSR)
            yield temporary_path
            replace_atomically(temporary_path, target)
    except OSError as error:
        raise StorageError(f"Cannot write {target}: {error.strerror}.") from error


def replace_atomically(source: Path, target: Path) -> None:
    """Flush `source` to disk and rename it to `target`. An existing `target` passes on its permissions."""
    with source.open("rb+") as file:
        os.fsync(file.fileno())
    if target.exists():
        copy_permissions(source, target.stat())
    source.replace(target)


@contextmanager
def create_temporary_path(target: Path) -> Iterator[Path]:
    """Yield a path in a private directory on the file system of `target`, so that a rename to `target` is atomic."""
    if not target.parent.is_dir():
        raise StorageError(f"The directory {target.parent} does not exist. Create it, or use another path.")
    with create_temporary_directory(target.parent) as directory:
        temporary_path = directory / f"temporary{''.join(target.suffixes[-2:])}"
        try:
            yield temporary_path
        except StorageError as error:
            raise replace_path_in_error(error, temporary_path, target) from error

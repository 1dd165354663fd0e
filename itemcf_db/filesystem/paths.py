"""Resolving the user's paths, reporting them in errors, and copying file permissions."""

import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

from itemcf_db.errors import ItemCFError, StorageError
from itemcf_db.messages import join_messages


def resolve_path(path: str | os.PathLike[str]) -> Path:
    """Return the absolute `path`, with `~` and symlinks resolved. Raises StorageError if the system rejects it."""
    try:
        resolved = Path(path).expanduser().resolve()
        str(resolved).encode()  # DuckDB accepts only UTF-8 paths.
        with suppress(FileNotFoundError):
            resolved.stat()
    except (OSError, RuntimeError, ValueError) as error:
        cause = str(getattr(error, "strerror", error)).rstrip(".")
        raise StorageError(f"Cannot use the path {str(path)!r}: {cause}. Use another path.") from error
    return resolved


def replace_path_in_error[E: ItemCFError](error: E, temporary_path: Path, user_path: Path) -> E:
    """Return a copy of `error` that names `user_path` instead of `temporary_path`, with the same options and code."""
    parts = (
        part.replace(str(temporary_path), str(user_path)) if isinstance(part, str) else part
        for part in error.message.parts
    )
    return type(error)(join_messages("", parts), code=error.code)


def copy_permissions(path: Path, source_status: os.stat_result) -> None:
    """Give `path` the owner, group and mode in `source_status`, as far as permitted, and never wider access."""
    mode = stat.S_IMODE(source_status.st_mode)
    if sys.platform != "win32":
        with suppress(OSError):
            os.chown(path, -1, source_status.st_gid)
            os.chown(path, source_status.st_uid, -1)
        if path.stat().st_gid != source_status.st_gid:
            mode &= ~stat.S_IRWXG | mode << 3  # A different group gets at most the permission bits of "others".
    path.chmod(mode)

"""The cache directory, for compiled kernels, an empty template database and the results of sandbox checks.

Cached files contain executable code, so the cache is used only if no other user can write to it.
"""

import os
import stat
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
lazy import grp
lazy import pwd

from platformdirs import user_cache_path

from itemcf_db.progress import log


def get_cache_path(name: str) -> Path | None:
    """Return the path of the cache entry `name`, or None if the cache directory is unavailable or not private."""
    with suppress(OSError, RuntimeError):
        directory = Path(os.environ.get("ITEMCF_CACHE") or user_cache_path("itemcf-db")).resolve()
        for ancestor in reversed([directory, *directory.parents]):
            if not ancestor.exists():
                ancestor.mkdir(0o700, exist_ok=True)
        if directory.is_dir() and is_private(directory, *directory.glob(name)):
            return directory / name
    return None


def is_private(directory: Path, *files: Path) -> bool:
    """Whether only the current user and root can modify `directory` and its `files`. Logs a warning otherwise."""
    if sys.platform == "win32":
        return True
    directory = directory.resolve()
    module_path = Path(__file__).resolve()
    if directory.name == "__pycache__" and module_path.parents[1] in directory.parents:
        return True  # Python already runs the package's bytecode from there, so a cache adds no attack surface.
    # The owner of this module can already run code in the process, without the cache.
    trusted_uids = (0, os.geteuid(), module_path.stat().st_uid)
    ancestors = [parent for parent in directory.parents if parent not in module_path.parents]
    for path in (directory, *files, *ancestors):
        status = path.stat()
        # In a sticky directory such as /tmp, only the owner of an entry can replace it.
        is_sticky_ancestor = path in directory.parents and status.st_mode & stat.S_ISVTX
        if status.st_uid not in trusted_uids or (_is_writable_by_others(status) and not is_sticky_ancestor):
            _warn_unsafe_cache(path)
            return False
    return True


def _is_writable_by_others(status: os.stat_result) -> bool:
    if status.st_mode & stat.S_IWGRP and not _has_user_private_group(status):
        return True
    return bool(status.st_mode & stat.S_IWOTH)


def _has_user_private_group(status: os.stat_result) -> bool:
    """Whether the file's group contains only its owner. Many systems create such a group, with write permission."""
    if sys.platform == "win32":
        return True
    try:
        group = grp.getgrgid(status.st_gid)
        owner = pwd.getpwuid(status.st_uid)
    except KeyError:
        return False
    return not group.gr_mem and group.gr_name == owner.pw_name and status.st_uid != 0


@cache
def _warn_unsafe_cache(path: Path) -> None:
    """Log the warning once per `path`."""
    log.warning("The cache is not used, because other users can write to %s. This affects only speed.", path)

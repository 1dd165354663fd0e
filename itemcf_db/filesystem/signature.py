"""Detecting changes to a database file from its metadata, without opening it."""

import os
import time

# File times come from a coarse clock, so two writes within one tick can get the same timestamp.
CLOCK_TICK_NS = 20_000_000
WHOLE_SECOND_CLOCK_TICK_NS = 2_000_000_000  # A file system that stores whole seconds may store only even ones.
DATABASE_SUFFIX = ""
WAL_SUFFIX = ".wal"

# The inode, size, ctime and mtime. Every served list reads these, and a plain tuple is the fastest to create.
type FileStatus = tuple[int, int, int, int]
type FileSignature = dict[str, FileStatus]


def read_signature(path: str) -> FileSignature:
    """Return the status of the database file and of its WAL, by suffix. A missing or empty file is omitted."""
    signature = {}
    for suffix in (DATABASE_SUFFIX, WAL_SUFFIX):
        if suffix and not os.access(path + suffix, os.F_OK):  # The WAL is usually absent, and an exception is slow.
            continue
        try:
            status = os.stat(path + suffix)  # noqa: PTH116 - faster than pathlib, and runs for every list
        except OSError:
            continue
        if status.st_size:
            signature[suffix] = (status.st_ino, status.st_size, status.st_ctime_ns, status.st_mtime_ns)
    return signature


def get_inode(signature: FileSignature) -> int:
    inode, *_ = signature[DATABASE_SUFFIX]
    return inode


def is_stable(signature: FileSignature) -> bool:
    """Whether a clock tick has passed since the last write, so that the next write must change `signature`."""
    now_ns = time.time_ns()
    for *_, mtime_ns in signature.values():
        tick_ns = CLOCK_TICK_NS if mtime_ns % 10**9 else WHOLE_SECOND_CLOCK_TICK_NS
        if abs(now_ns - mtime_ns) <= tick_ns:
            return False
    return True

"""Identifies a file after it was renamed, moved, copied or appended to."""

from hashlib import sha256
from pathlib import Path

FIRST_BYTES_LENGTH = 1 << 14


def read_file_signature(path: Path) -> str:
    status = path.stat()
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}"


def read_first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(FIRST_BYTES_LENGTH)


def compute_digest(content: bytes) -> str:
    """Return `length:hash`. The length lets `matches_prefix_digest` compare a prefix of longer content."""
    return f"{len(content)}:{sha256(content).hexdigest()[:16]}"


def matches_prefix_digest(content: bytes, prefix_digest: str | None) -> bool:
    """Return whether `content` starts with the bytes whose digest is `prefix_digest`."""
    if prefix_digest is None:
        return False
    prefix_length = int(prefix_digest.partition(":")[0])
    return compute_digest(content[:prefix_length]) == prefix_digest

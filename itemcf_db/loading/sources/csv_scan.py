"""Builds calls of DuckDB's `read_csv`."""

from collections.abc import Sequence
from pathlib import Path

from itemcf_db.database.quoting import Sql, join_sql
from itemcf_db.loading.source import SqlFragment, quote_path

# DuckDB's constants: it splits a file into chunks, which its threads parse and store independently.
_ROWS_PER_GROUP = 122_880
_DEFAULT_CHUNK_BYTES = 8_000_000
_CHUNKS_PER_BUFFER = 4


def build_csv_scan(path: Path, columns: Sequence[Sql], **dialect: object) -> SqlFragment:
    """Return a `read_csv` call that detects nothing and returns each of `columns` as text."""
    settings = {"auto_detect": False, "header": False, "hive_partitioning": False, "compression": "none"} | dialect
    arguments = join_sql(", ", (t"{name:sql} = {value}" for name, value in settings.items()))
    column_types = join_sql(", ", (t"{column}: 'VARCHAR'" for column in columns))
    return t"read_csv({quote_path(path)}, columns = {{{column_types}}}, {arguments})"


def choose_buffer_size(first_lines: str) -> int:
    """Return a `buffer_size` for a file whose lines are as long as `first_lines`.

    If a chunk fills one to three row groups, the next checkpoint rewrites them all, which doubles the load time and the
    database size. Smaller chunks are merged as they are stored.
    """
    group_bytes = _ROWS_PER_GROUP * len(first_lines.encode()) // (first_lines.count("\n") + 1)
    chunk_bytes = _DEFAULT_CHUNK_BYTES
    if 0.8 < chunk_bytes / group_bytes < 3:
        chunk_bytes = group_bytes * 3 // 4 // 1000 * 1000  # DuckDB's reader fails on sizes that are not round.
    return chunk_bytes * _CHUNKS_PER_BUFFER

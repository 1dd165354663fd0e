"""Connecting to a DuckDB file: the file lock, the session settings and the sandbox."""

import hashlib
import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import duckdb

from itemcf_db.database import sandbox
from itemcf_db.database.executor import Database, translate_error
from itemcf_db.database.instance import get_instance, inherited_paths
from itemcf_db.database.quoting import render_sql
from itemcf_db.errors import StorageError
from itemcf_db.filesystem import locks
from itemcf_db.filesystem.cache import get_cache_path
from itemcf_db.filesystem.signature import WAL_SUFFIX, is_stable, read_signature
from itemcf_db.filesystem.temporary import create_temporary_directory, is_temporary_path
from itemcf_db.messages import Option

LOCK_TIMEOUT_SECONDS = 5.0
LOCK_RETRY_SECONDS = 0.05
# DuckDB's messages for a lock conflict, on Linux, macOS and Windows.
LOCK_CONFLICT = re.compile(r"(?i)\block\b|resource in use|already open in|used by another process")
LOCK_HOLDER = re.compile(r"(?:held|open) in\s+(.+? \(PID \d+\))")
DATABASE_ALIAS = "cf_database"  # No model can have this name, because the prefix cf_ is reserved.
SESSION_SETTINGS = """
    SET autoinstall_known_extensions = false;
    SET python_enable_replacements = false;
    SET enable_progress_bar = true;
    SET enable_progress_bar_print = false;
    SET TimeZone = 'UTC';
"""


def connect(path: Path | None, read_only: bool = False) -> Database:
    """Connect to the untrusted database file at `path`, or to a new in-memory database if `path` is None."""
    instance = get_instance(path)
    with instance.state_lock:
        is_first_connection = not instance.connections
        connection = retry_while_locked(path, lambda: _open_duckdb_connection(path, read_only))
        db = Database(connection, path, instance)
        try:
            db.execute(SESSION_SETTINGS)
            if is_first_connection:
                _initialize_instance(db, read_only)
            if path:
                db.wal_path = None if read_only else Path(f"{path}{WAL_SUFFIX}")
                _validate_stored_sql(db, path, use_cache=read_only and not is_temporary_path(path))
                db.enable_sandbox()
        except BaseException:
            db.close()
            raise
    return db


def open_second_connection(db: Database) -> Database:
    """Open another connection to the database of `db`, with separate temporary tables."""
    second_db = Database(db.connection.cursor(), instance=db.instance)
    second_db.execute(SESSION_SETTINGS)
    if db.is_sandboxed:
        second_db.enable_sandbox()
    if db.path in inherited_paths:
        database_name = db.fetch_value("SELECT current_database()")
        second_db.execute(t"USE {database_name:id}")
    return second_db


def retry_while_locked[T](path: Path | None, open_file: Callable[[], T]) -> T:
    """Call `open_file`, and retry for up to LOCK_TIMEOUT_SECONDS while another process has `path` locked."""
    deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
    while True:
        try:
            return open_file()
        except duckdb.Error as error:
            if not LOCK_CONFLICT.search(str(error).replace(str(path), "")):
                raise StorageError(t"Cannot open {path}: {translate_error(error)}") from error
            if time.monotonic() > deadline:
                holder_match = LOCK_HOLDER.search(str(error))
                holder = holder_match[1] if holder_match else "another process"
                raise StorageError(
                    f"{path} is in use by {holder}. Wait for it to finish, or close it, and try again."
                ) from error
            time.sleep(LOCK_RETRY_SECONDS)


def _open_duckdb_connection(path: Path | None, read_only: bool) -> duckdb.DuckDBPyConnection:
    if path not in inherited_paths:
        return duckdb.connect(path or ":memory:", read_only)
    if not read_only:
        raise StorageError(
            t"{path} was open when this process was forked, so the child process cannot open it for writing. "
            t"Close it before the fork, or open it with {Option('read_only', True)} or {Option('snapshot', True)}."
        )
    connection = duckdb.connect()  # Connecting by path would return the parent's instance.
    connection.execute(render_sql(t"ATTACH {path} (READ_ONLY, TYPE duckdb)"))
    ((name,),) = connection.execute("SELECT database_name FROM duckdb_databases() WHERE path IS NOT NULL").fetchall()
    return connection.execute(render_sql(t"USE {name:id}.main"))


def _initialize_instance(db: Database, read_only: bool) -> None:
    if db.path:
        db.instance.file_lock.enter_context(locks.hold_file_lock(db.path, read_only))
    _set_spill_directory(db, read_only)
    if db.path:
        _alias_ambiguous_database(db)


def _set_spill_directory(db: Database, read_only: bool) -> None:
    """Give DuckDB a private directory for the data that exceeds its memory limit."""
    if db.path and is_temporary_path(db.path):  # The default spill directory, next to the file, is already private.
        return
    if not db.is_only_connection():  # The user connected first, so their settings take precedence.
        return
    with suppress(OSError, StorageError):  # Most calls never spill.
        parent = db.path.parent if db.path and not read_only else None
        directory = db.instance.resources.enter_context(create_temporary_directory(parent))
        db.execute(t"SET temp_directory = {directory / 'spill'}")


def _alias_ambiguous_database(db: Database) -> None:
    """Rename the database if a schema has the same name. DuckDB names it after its file, and would confuse the two."""
    ambiguous_name = db.fetch_value("""
        SELECT database_name FROM system.main.duckdb_schemas()
        WHERE database_name = system.main.current_database() AND database_name ILIKE schema_name
    """)
    if ambiguous_name and db.is_only_connection():  # A user's connection would lose its default database.
        db.execute(t"ALTER DATABASE {ambiguous_name:id} SET ALIAS TO {DATABASE_ALIAS:id}; USE {DATABASE_ALIAS:id}")


def _validate_stored_sql(db: Database, path: Path, use_cache: bool) -> None:
    """Raise StorageError if a stored definition bypasses the sandbox.

    Listing the macros takes as long as a typical query. With `use_cache`, a digest of the file's signature is
    cached after a successful check, and the check is skipped while the digest matches.
    """
    signature = read_signature(str(path))
    digest = hashlib.sha256(repr((path, signature, sandbox.QUALIFIED_CALL_PATTERN)).encode()).digest()
    cache_path = get_cache_path(f"passed-{digest[0]}") if use_cache and is_stable(signature) else None
    with suppress(OSError):
        if cache_path and cache_path.read_bytes() == digest:
            return
    for name, definition in db.fetch_rows(sandbox.STORED_DEFINITIONS_QUERY):
        if definition and sandbox.has_qualified_call(definition):
            raise StorageError(
                f"`{name}` in {db.path} can access other files through DuckDB's `system` catalog, which stored SQL "
                "may not do. If you trust the database, drop that object with a DuckDB client."
            )
    with suppress(OSError):
        if cache_path:
            cache_path.touch(0o600)
            cache_path.write_bytes(digest)

"""Opens, creates and copies database files, and installs or upgrades the SQL in them."""

import os
import shutil
from collections.abc import Iterable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

import duckdb

from itemcf_db.catalog import installer
from itemcf_db.catalog.sql_files import compute_sql_fingerprint
from itemcf_db.database.connect import DATABASE_ALIAS, connect, retry_while_locked
from itemcf_db.database.executor import Database
from itemcf_db.database.instance import get_instance
from itemcf_db.errors import LOAD_HINT, ItemCFError, NotBuiltError, StorageError
from itemcf_db.filesystem import locks
from itemcf_db.filesystem.atomic import create_temporary_path, replace_atomically
from itemcf_db.filesystem.cache import get_cache_path
from itemcf_db.filesystem.paths import resolve_path
from itemcf_db.filesystem.signature import WAL_SUFFIX, read_signature
from itemcf_db.filesystem.temporary import create_temporary_directory, is_temporary_path, remove_orphaned_directories
from itemcf_db.messages import Option
from itemcf_db.progress import log

MIN_CLIENT_VERSION = "v1.4.0"  # The oldest DuckDB that can open a new file.
MAGIC_BYTES = b"DUCK"
MAGIC_BYTES_OFFSET = 8
COPY_BUFFER_BYTES = 1 << 20
TEMPLATE_ALIAS = "cf_template"


def open_database(path: Path | None, *, read_only: bool = False, create: bool = True) -> Database:
    """Open `path`, or an in-memory database if it is None, with this release's SQL installed.

    Without `create`, a missing file or a database without itemcf-db raises NotBuiltError.
    """
    create = create and not read_only
    if path is not None:
        path = resolve_path(path)
        _ensure_file(path, create)
        remove_orphaned_directories(path.parent)
        if not read_only:  # A reader cleans the system's temporary directory when it creates its spill directory.
            remove_orphaned_directories()
    instance = get_instance(path)
    with instance.access_lock.acquire_shared(), ExitStack() as close_on_failure:
        db = close_on_failure.enter_context(closing(connect(path, read_only)))
        installed_fingerprint = installer.read_installed_fingerprint(db) if path else None
        if not installed_fingerprint and not create:
            raise NotBuiltError(t"{path or 'The in-memory database'} holds no itemcf-db data. {LOAD_HINT}")
        if path is None:
            _initialize_schema(db)
        elif not installed_fingerprint:
            installer.install_into_existing(db)
        elif installed_fingerprint != compute_sql_fingerprint():
            if read_only:
                return _open_migrated_copy(path, close_on_failure)
            installer.upgrade_installation(db)
        close_on_failure.pop_all()
        return db


def require_file(path: Path) -> None:
    if not _is_nonempty_file(path):
        raise NotBuiltError(t"There is no database at {path}. {LOAD_HINT}")


def copy_database(source: Path, target: Path, suffixes: Iterable[str]) -> None:
    """Copy the database file and its WAL, as listed in `suffixes`, without releasing the lock on `source`."""
    for suffix in suffixes:
        with (
            locks.open_keeping_locks(Path(f"{source}{suffix}")) as source_file,
            Path(f"{target}{suffix}").open("wb") as target_file,
        ):
            shutil.copyfileobj(source_file, target_file, COPY_BUFFER_BYTES)


def _open_migrated_copy(path: Path, original_connection: ExitStack) -> Database:
    """Open another release's file read-only, unmodified. Closing `original_connection` releases its read lock."""
    if is_temporary_path(path):  # A snapshot is already a private copy, so it is migrated directly.
        original_connection.close()
        open_database(path).close()
        return connect(path, read_only=True)
    log.warning(
        "%s was written by another release, so each read-only call migrates a temporary copy. "
        "Any command that writes, such as `itemcf-db build`, migrates the file itself.",
        path,
    )
    with ExitStack() as resources:
        directory = resources.enter_context(create_temporary_directory())
        copy_path = directory / f"{DATABASE_ALIAS}.duckdb"
        try:
            copy_database(path, copy_path, read_signature(str(path)))
        except OSError as error:
            raise StorageError(f"Cannot copy {path} to {directory.parent}: {error.strerror}.") from error
        db = open_database(copy_path, read_only=True)
        resources.enter_context(original_connection.pop_all())  # The read lock keeps the copy up to date.
        db.instance.resources.enter_context(resources.pop_all())
        return db


def _ensure_file(path: Path, create: bool) -> None:
    """Check that `path` is a DuckDB file. If it is missing or empty and `create` is set, create it."""
    # DuckDB names a database after its file, and cannot distinguish that name from a schema's.
    database_name = path.name.lstrip(".").partition(".")[0].lower()
    if database_name in installer.INTERNAL_SCHEMAS:
        raise StorageError(
            f"A database cannot be named {database_name}, which is an internal schema. Use another name for {path}."
        )
    try:
        if _is_nonempty_file(path):
            # DuckDB would open a CSV or Parquet file as an in-memory database, and every write would be lost.
            if not _is_duckdb_file(path):
                raise StorageError(t"{path} is not a DuckDB database. Pass another path to {Option('db')}.")
        elif create:
            _create_file(path)
        else:
            require_file(path)
    except OSError as error:
        raise StorageError(f"Cannot open {path}: {error.strerror}.") from error


def _is_nonempty_file(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


def _is_duckdb_file(path: Path) -> bool:
    with suppress(PermissionError), locks.open_keeping_locks(path) as file:
        header = file.read(MAGIC_BYTES_OFFSET + len(MAGIC_BYTES))
        return header[MAGIC_BYTES_OFFSET:] == MAGIC_BYTES
    return True  # On Windows, a locked file also raises PermissionError. DuckDB will report the actual cause.


def _create_file(path: Path) -> None:
    wal_path = Path(f"{path}{WAL_SUFFIX}")
    if _is_nonempty_file(wal_path) and not path.exists():
        raise StorageError(
            t"{wal_path} is the write-ahead log of a database that no longer exists. "
            t"Delete it, or pass another path to {Option('db')}."
        )
    with create_temporary_path(path) as temporary_path:
        config: dict[str, Any] = {"storage_compatibility_version": MIN_CLIENT_VERSION}
        connection = retry_while_locked(temporary_path, lambda: duckdb.connect(temporary_path, config=config))
        with closing(Database(connection)) as db:
            _initialize_schema(db)
            db.execute("CHECKPOINT")
        try:
            os.link(temporary_path, path)  # Unlike a rename, this fails if another process has just created the file.
        except OSError:  # It also fails if `path` is an empty file, or if the file system has no hard links.
            if not _is_nonempty_file(path):
                replace_atomically(temporary_path, path)


def _initialize_schema(db: Database) -> None:
    """Install into an empty database. Copying a cached template database skips binding, and is 30 times faster."""
    template_path = get_cache_path(f"empty-{compute_sql_fingerprint()[:20]}-{duckdb.__version__}.duckdb")
    if not template_path:
        installer.install_into_empty(db)
        return
    try:
        _copy_from_template(db, template_path)
    except ItemCFError:  # The template is missing or corrupt.
        installer.install_into_empty(db)
        with suppress(ItemCFError, OSError):
            _save_template(db, template_path)


def _copy_from_template(db: Database, template_path: Path) -> None:
    db.execute(t"ATTACH {template_path} AS {TEMPLATE_ALIAS:id} (READ_ONLY, TYPE duckdb)")
    try:
        with db.transaction():
            installer.copy_schema(db, TEMPLATE_ALIAS, db.fetch_value("SELECT current_database()"))
    finally:
        db.execute(t"DETACH {TEMPLATE_ALIAS:id}")


def _save_template(db: Database, template_path: Path) -> None:
    with create_temporary_path(template_path) as temporary_path:
        db.execute(t"ATTACH {temporary_path} AS {TEMPLATE_ALIAS:id}")
        try:
            installer.copy_schema(db, db.fetch_value("SELECT current_database()"), TEMPLATE_ALIAS)
        finally:
            db.execute(t"DETACH {TEMPLATE_ALIAS:id}")
        temporary_path.chmod(0o600)
        replace_atomically(temporary_path, template_path)

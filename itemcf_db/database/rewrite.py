"""Replaces an open database file with a new copy, which contains none of the bytes of deleted rows."""

from contextlib import suppress
from pathlib import Path
from string.templatelib import Template
from typing import NamedTuple

from itemcf_db.database.connect import retry_while_locked
from itemcf_db.database.executor import Database
from itemcf_db.database.quoting import Sql, join_sql, render_sql
from itemcf_db.errors import ErrorCode, ItemCFError, StorageError
from itemcf_db.filesystem import locks
from itemcf_db.filesystem.atomic import create_temporary_path, replace_atomically
from itemcf_db.filesystem.signature import read_signature


class _AttachedDatabase(NamedTuple):
    name: str
    storage_version: str
    block_size: int


class _ForeignKey(NamedTuple):
    columns: list[str]
    referenced_columns: list[str]


def rewrite_database(db: Database) -> None:
    """Rewrite the file of `db`, outside any transaction.

    The DuckDB instance is kept, so every connection of this process continues with the new file.
    """
    if db.path:
        with db.instance.access_lock.acquire_exclusive():
            _rewrite_file(db, db.path)


def _rewrite_file(db: Database, path: Path) -> None:
    source = _describe_current_database(db)
    _require_no_open_transaction(db)
    original_signature = read_signature(str(path))
    try:
        with create_temporary_path(path) as copy_path:
            _copy_database(db, source, copy_path)
            if read_signature(str(path)) != original_signature:
                raise StorageError(f"Another connection wrote to {path} during the rewrite.")
            _require_no_open_transaction(db)
            _swap_file(db, source, copy_path, path)
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror}.") from error


def _describe_current_database(db: Database) -> _AttachedDatabase:
    (row,) = db.fetch_rows("""
        SELECT database_name, rtrim(tags['storage_version'], '+'), block_size
        FROM duckdb_databases() JOIN pragma_database_size() USING (database_name)
        WHERE database_name = current_database()
    """)
    return _AttachedDatabase(*row)


def _swap_file(db: Database, source: _AttachedDatabase, copy_path: Path, path: Path) -> None:
    """Detach `source`, rename `copy_path` to `path`, and attach `path` again even if the rename fails."""
    reattach = render_sql(t"""
        ATTACH IF NOT EXISTS {path} AS {source.name:id} (TYPE duckdb, STORAGE_VERSION {source.storage_version});
        USE {source.name:id};
        DETACH DATABASE IF EXISTS cf_placeholder
    """)
    try:
        # On Linux, `file_lock` excludes other processes until the rename is complete.
        db.execute(t"ATTACH ':memory:' AS cf_placeholder; USE cf_placeholder; DETACH {source.name:id}")
        replace_atomically(copy_path, path)
    finally:
        db.instance.file_lock.close()
        retry_while_locked(path, lambda: db.connection.execute(reattach))
        db.instance.file_lock.enter_context(locks.hold_file_lock(path, read_only=False))


def _copy_database(db: Database, source: _AttachedDatabase, copy_path: Path) -> None:
    triggers = db.fetch_rows("SELECT sql FROM duckdb_triggers() WHERE database_name = current_database()")
    try:
        db.execute(t"""
            ATTACH {copy_path} AS cf_copy
                (TYPE duckdb, STORAGE_VERSION {source.storage_version}, BLOCK_SIZE {source.block_size});
            COPY FROM DATABASE {source.name:id} TO cf_copy (SCHEMA);
            USE cf_copy
        """)
        _copy_tables(db, source.name)
        for (definition,) in triggers:  # COPY FROM DATABASE omits triggers.
            db.execute_stored_definition(definition)
        db.execute("CHECKPOINT cf_copy")
    finally:
        with suppress(ItemCFError):
            db.execute(t"USE {source.name:id}; DETACH cf_copy")


def _copy_tables(db: Database, source_name: str) -> None:
    """Fill the current database's tables from `source_name`. COPY FROM DATABASE fails on a self-referencing table."""
    tables = db.fetch_rows("""
        SELECT schema_name, table_name, list(column_name ORDER BY column_index) FILTER (NOT is_generated)
        FROM duckdb_tables() JOIN duckdb_columns() USING (database_name, schema_name, table_name, table_oid)
        WHERE database_name = current_database()
        GROUP BY schema_name, table_name, table_oid
        ORDER BY table_oid  -- A table is created after those that its foreign keys reference.
    """)
    self_references = _read_self_references(db)
    for schema_name, table_name, columns in tables:
        table = render_sql(t"{schema_name:id}.{table_name:id}")
        _copy_rows(db, source_name, table, columns, self_references.get(table, []))


def _read_self_references(db: Database) -> dict[Sql, list[_ForeignKey]]:
    """Return the foreign keys that reference their own table, by the table's qualified name."""
    constraints = db.fetch_rows("""
        SELECT schema_name, table_name, constraint_column_names, referenced_column_names FROM duckdb_constraints()
        WHERE database_name = current_database() AND constraint_type = 'FOREIGN KEY'
            AND lower(referenced_table) = lower(table_name)
    """)
    foreign_keys: dict[Sql, list[_ForeignKey]] = {}
    for schema_name, table_name, columns, referenced_columns in constraints:
        table = render_sql(t"{schema_name:id}.{table_name:id}")
        foreign_keys.setdefault(table, []).append(_ForeignKey(columns, referenced_columns))
    return foreign_keys


def _copy_rows(
    db: Database, source_name: str, table: Sql, columns: list[str], self_references: list[_ForeignKey]
) -> None:
    source_table = t"{source_name:id}.{table}"
    column_list = join_sql(", ", (t"{column:id}" for column in columns))
    insert = t"INSERT INTO {table} ({column_list}) SELECT {column_list} FROM {source_table} AS original"
    if not self_references:
        db.execute(insert)
        return
    # Each pass copies the rows whose parent rows are already present.
    has_parents = join_sql(" AND ", (_build_parent_condition(table, key) for key in self_references))
    while db.fetch_value(t"{insert} WHERE {has_parents} EXCEPT ALL SELECT {column_list} FROM {table}"):
        pass
    if db.fetch_value(t"SELECT (SELECT count(*) FROM {table}) <> (SELECT count(*) FROM {source_table})"):
        raise StorageError(f"The rows of {table} reference each other in a cycle, so they cannot be copied.")


def _build_parent_condition(table: Sql, key: _ForeignKey) -> Template:
    """Return the condition that the row `original` references either no row or a row that is in `table`."""
    column_pairs = zip(key.columns, key.referenced_columns, strict=True)
    is_null = join_sql(" OR ", (t"original.{column:id} IS NULL" for column in key.columns))
    is_parent = join_sql(" AND ", (t"original.{child:id} = parent.{parent:id}" for child, parent in column_pairs))
    return t"({is_null} OR EXISTS (FROM {table} AS parent WHERE {is_parent}))"


def _require_no_open_transaction(db: Database) -> None:
    """Raise StorageError if another connection has an open transaction, which would continue in the old file.

    After a write, DuckDB refuses to checkpoint while an older transaction is open. The COMMENT is that write.
    """
    db.execute("COMMENT ON TABLE cf_work.release IS NULL")
    try:
        db.execute("CHECKPOINT")
    except StorageError as error:
        if error.code is not ErrorCode.OPEN_TRANSACTION:
            raise
        raise StorageError(
            f"Another connection has an open transaction on {db.path}. Commit it or roll it back.", code=error.code
        ) from error

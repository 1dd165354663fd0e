"""Replaces the rows of a table in SQLite or PostgreSQL, in one transaction, and only if an export created it."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

lazy import pyarrow as pa
lazy from adbc_driver_manager.dbapi import Cursor
lazy from pyarrow import parquet

from itemcf_db.database import external
from itemcf_db.database.executor import Database
from itemcf_db.database.external import ExternalDatabase, execute_statement, fetch_rows
from itemcf_db.database.quoting import Sql, join_sql, quote_identifier
from itemcf_db.errors import OptionError, StorageError
from itemcf_db.filesystem.temporary import create_temporary_directory
from itemcf_db.messages import Option
from itemcf_db.output.files import validate_sqlite_path

# The comment of each table that an export creates. Users' databases hold it, so it must stay stable.
OWNERSHIP_COMMENT = "Created by itemcf-db export, which replaces its rows."
_SQL_TYPES = frozendict(string="text", int32="integer", int64="bigint", float="real", double="double precision")
_ARROW_TYPES = frozendict({sql_type: arrow_type for arrow_type, sql_type in _SQL_TYPES.items()})

type ColumnTypes = dict[str, str]  # The SQL type by column name, in column order.


class _Table(NamedTuple):
    schema_name: str | None  # None in SQLite.
    name: str
    columns: ColumnTypes  # Empty if the table does not exist.

    @property
    def qualified_name(self) -> Sql:
        return join_sql(".", (quote_identifier(part) for part in (self.schema_name, self.name) if part is not None))


def write_table(db: Database, write_file: Callable[[Path], int], target: str | os.PathLike[str], table: str) -> int:
    """Write to `table` of `target` the rows that `write_file` writes to a Parquet file, and return their count.

    The rows are computed before the transaction starts, so that it holds its locks only while they are copied.
    """
    new_file = None
    if isinstance(target, str) and external.is_postgresql_address(target):
        database = external.parse_postgresql_address(target)
    else:
        path = validate_sqlite_path(db, target)
        database = external.locate_sqlite_file(os.fspath(target), path)
        new_file = None if path.exists() else path
    try:
        if not new_file:  # Fail before the lists are computed.
            with external.open_transaction(database, writes=False) as cursor:
                _inspect_table(cursor, database, table)
        with create_temporary_directory() as directory:
            rows_path = directory / "rows.parquet"
            row_count = write_file(rows_path)
            with external.open_transaction(database, writes=True) as cursor:
                _replace_rows(cursor, database, table, rows_path)
    except StorageError as error:
        if new_file and new_file.exists() and not new_file.stat().st_size:
            new_file.unlink()
        cause = str(error).rstrip(".")
        raise StorageError(t"Cannot write the table {table} of {database.name}: {cause}.") from error
    return row_count


def _inspect_table(cursor: Cursor, database: ExternalDatabase, table: str) -> _Table:
    """Raise an error if `table` names an object that no export created."""
    *schema_names, name = database.split_table_name(table)
    if database.dialect == "SQLite":
        schema_name = None
        definitions = fetch_rows(cursor, "SELECT sql FROM sqlite_schema WHERE name = $1 COLLATE NOCASE", [name])
        is_foreign = any(f"/* {OWNERSHIP_COMMENT} */" not in (definition or "") for (definition,) in definitions)
        columns = fetch_rows(cursor, "SELECT name, lower(type) FROM pragma_table_info($1) ORDER BY cid", [name])
    else:
        (schema_name,) = schema_names or fetch_rows(cursor, "SELECT coalesce(current_schema(), 'public')::text")[0]
        relation = [str(_Table(schema_name, name, {}).qualified_name)]
        comments = fetch_rows(
            cursor, "SELECT obj_description(oid, 'pg_class') FROM pg_class WHERE oid = to_regclass($1)", relation
        )
        is_foreign = any(comment != OWNERSHIP_COMMENT for (comment,) in comments)
        columns_query = """
            SELECT attname::text, format_type(atttypid, atttypmod) FROM pg_attribute
            WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum
        """
        columns = fetch_rows(cursor, columns_query, relation)
    if is_foreign:
        raise OptionError(
            t"{database.name} has a table {table} that no export created, so it is not replaced. "
            t"Choose another {Option('table')}."
        )
    return _Table(schema_name, name, dict(columns))


def _replace_rows(cursor: Cursor, database: ExternalDatabase, table_name: str, rows_path: Path) -> None:
    """DELETE keeps the table's indexes, grants and views. Unlike TRUNCATE, it also lets readers see the old rows."""
    with parquet.ParquetFile(rows_path) as file:
        columns = {field.name: _SQL_TYPES[str(field.type)] for field in file.schema_arrow}
        table = _inspect_table(cursor, database, table_name)
        if table.columns:
            _validate_columns(database, table, columns)
            columns = table.columns
            if database.dialect == "PostgreSQL":  # This blocks a concurrent export, but no reader.
                execute_statement(cursor, t"LOCK TABLE {table.qualified_name} IN EXCLUSIVE MODE")
            execute_statement(cursor, t"DELETE FROM {table.qualified_name}")
        else:
            _create_table(cursor, database, table, columns)
        schema = pa.schema((name, _ARROW_TYPES[sql_type]) for name, sql_type in columns.items())
        batches = pa.RecordBatchReader.from_batches(schema, (batch.cast(schema) for batch in file.iter_batches()))
        cursor.adbc_ingest(table.name, batches, mode="append", db_schema_name=table.schema_name)


def _validate_columns(database: ExternalDatabase, table: _Table, columns: ColumnTypes) -> None:
    """Integer ids fit a text column. No other difference is accepted, since the table's readers rely on its types."""
    if list(table.columns) == list(columns) and all(table.columns[name] in (columns[name], "text") for name in columns):
        return
    raise OptionError(
        t"The table {table.name} of {database.name} has the columns ({_describe_columns(table.columns)}), but this "
        t"export has ({_describe_columns(columns)}). Alter or drop the table, or choose another {Option('table')}."
    )


def _describe_columns(columns: ColumnTypes) -> str:
    return ", ".join(f"{name} {sql_type}" for name, sql_type in columns.items())


def _create_table(cursor: Cursor, database: ExternalDatabase, table: _Table, columns: ColumnTypes) -> None:
    """The table has no index, because maintaining one would be most of the cost of every export."""
    definitions = join_sql(", ", (t"{name:id} {sql_type:sql}" for name, sql_type in columns.items()))
    comment = t"/* {OWNERSHIP_COMMENT:sql} */"  # SQLite has no COMMENT ON, but it stores the text of the statement.
    execute_statement(cursor, t"CREATE TABLE {table.qualified_name} ({comment} {definitions})")
    if database.dialect == "PostgreSQL":
        execute_statement(cursor, t"COMMENT ON TABLE {table.qualified_name} IS {OWNERSHIP_COMMENT}")

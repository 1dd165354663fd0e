"""Opens a table or a query of a SQLite or PostgreSQL database, by streaming its rows into a temporary table."""

from dataclasses import replace
from typing import NamedTuple
from uuid import uuid4

lazy from adbc_driver_manager.dbapi import Cursor

from itemcf_db.database import external
from itemcf_db.database.executor import Database
from itemcf_db.database.external import ExternalDatabase
from itemcf_db.database.quoting import Sql, Statement, join_sql, quote_identifier, render_sql
from itemcf_db.errors import OptionError, QueryError, StorageError
from itemcf_db.loading.context import LoadContext
from itemcf_db.loading.source import Source, get_raw_column
from itemcf_db.loading.sources.typed_tables import build_typed_source
from itemcf_db.messages import NAME, SQL, Option
from itemcf_db.options.loading import LoadOptions

SQLITE_BATCH_ROW_COUNT = 65_536


class _Scan(NamedTuple):
    """A query in the external dialect, whose columns have types that the driver converts without loss."""

    query: Statement
    column_names: list[str]
    decimal_indices: tuple[int, ...] = ()  # These columns arrive as text.
    skipped_row_count: int = 0


def open_external_table(context: LoadContext, database: ExternalDatabase) -> Source:
    db = context.db
    options = context.options
    query = _format_source_query(database, options)
    with external.open_transaction(database, writes=False) as cursor:
        scan = (
            _plan_sqlite_scan(cursor, query) if database.dialect == "SQLite" else _plan_postgresql_scan(cursor, query)
        )
        external.execute_statement(cursor, scan.query)
        table = _store_result(db, cursor, scan.skipped_row_count)
    context.cleanup.callback(db.drop_temp_tables, table)
    for index in scan.decimal_indices:
        _convert_decimal_column(db, table, get_raw_column(index))
    name = f"{options.table or 'the query'} of {database.name}"
    return replace(build_typed_source(context, name, database.dialect, table, scan.column_names), is_database=True)


def _store_result(db: Database, cursor: Cursor, skipped_row_count: int) -> Sql:
    try:
        with db.register_table("cf_external_rows", cursor.fetch_record_batch()):
            return db.create_temp_table(f"source_{uuid4().hex}", t"FROM cf_external_rows OFFSET {skipped_row_count}")
    except QueryError as error:  # DuckDB wraps an error that the driver raises after the first batch.
        raise StorageError(external.describe_driver_error(error)) from error


def _format_source_query(database: ExternalDatabase, options: LoadOptions) -> Sql:
    """Return the rows to load as a subquery."""
    if options.table and not options.query:
        return render_sql(t"(SELECT * FROM {_quote_table_name(database, options.table)})")
    if options.query and not options.table:
        query = options.query.strip().rstrip(";")
        return render_sql(t"(\n{query:sql}\n)")  # The query may end in a comment.
    raise OptionError(
        t"{database.name} is a {database.dialect} database. "
        t"Give either {Option('table', NAME)} or {Option('query', SQL)} to `load`."
    )


def _quote_table_name(database: ExternalDatabase, table: str) -> Sql:
    return join_sql(".", map(quote_identifier, database.split_table_name(table)))


def _format_source_cte(query: Sql, column_count: int) -> Sql:
    return render_sql(t"WITH cf_source ({join_sql(', ', map(get_raw_column, range(column_count)))}) AS {query}")


def _plan_postgresql_scan(cursor: Cursor, query: Sql) -> _Scan:
    """The driver returns `money` in minor units, and a type that it does not know in PostgreSQL's binary format."""
    schema = cursor.adbc_execute_schema(str(render_sql(t"SELECT * FROM {query} AS cf_source")))
    expressions = []
    decimal_indices = []
    for index, field in enumerate(schema):
        column = get_raw_column(index)
        if (field.metadata or {}).get(b"POSTGRESQL:type") in (b"numeric", b"money"):
            decimal_indices.append(index)
            expressions.append(t"{column}::numeric::text AS {column}")
        elif getattr(field.type, "extension_name", None) == "arrow.opaque":
            expressions.append(t"{column}::text AS {column}")
        else:
            expressions.append(t"{column}")
    scan_query = t"{_format_source_cte(query, len(schema))} SELECT {join_sql(', ', expressions)} FROM cf_source"
    return _Scan(scan_query, schema.names, tuple(decimal_indices))


def _plan_sqlite_scan(cursor: Cursor, query: Sql) -> _Scan:
    """A SQLite column may mix types, and the driver infers each type from the first batch alone.

    So one pass finds the widest type of each column, and the scan starts with an extra row of those types.
    """
    external.execute_statement(cursor, t"SELECT * FROM {query} LIMIT 0")
    column_names = cursor.fetch_arrow_table().column_names
    columns = list(map(get_raw_column, range(len(column_names))))
    source_cte = _format_source_cte(query, len(columns))
    # Text and blobs sort after numbers, and the name 'real' sorts after 'integer' and 'null'.
    widest_types = join_sql(
        ", ", (t"typeof(max({column})) || ' ' || ifnull(max(typeof({column})), '')" for column in columns)
    )
    (column_types,) = external.fetch_rows(cursor, t"{source_cte} SELECT {widest_types} FROM cf_source")

    first_row = []
    expressions = []
    for column, types in zip(columns, column_types, strict=True):
        if types.startswith(("text", "blob", "null")):
            first_row.append(t"'' AS {column}")
            expressions.append(t"iif(typeof({column}) = 'blob', lower(hex({column})), CAST({column} AS TEXT))")
        else:
            first_row.append(t"0.0 AS {column}" if "real" in types else t"0 AS {column}")
            expressions.append(t"+{column}")  # The unary plus removes the column's affinity.
    cursor.adbc_statement.set_options(**{"adbc.sqlite.query.batch_rows": str(SQLITE_BATCH_ROW_COUNT)})
    scan_query = t"""
        {source_cte} SELECT {join_sql(", ", first_row)} UNION ALL SELECT {join_sql(", ", expressions)} FROM cf_source
    """
    return _Scan(scan_query, column_names, skipped_row_count=1)


def _convert_decimal_column(db: Database, table: Sql, column: Sql) -> None:
    """Convert a column of decimal text to BIGINT or DOUBLE. Integers beyond BIGINT may be ids, and so stay text."""
    ((is_integer, has_fraction),) = db.fetch_rows(t"""
        SELECT cf_work.are_plain_integers({column}), bool_or(contains({column}, '.')) FROM {table}
        WHERE {column} NOT NULL
    """)
    if is_integer or has_fraction:
        db.execute(t"ALTER TABLE {table} ALTER {column} TYPE {t'BIGINT' if is_integer else t'DOUBLE'}")

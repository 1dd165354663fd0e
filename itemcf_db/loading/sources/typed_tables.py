"""Opens the sources whose columns have types: Parquet files, queries, and in-memory objects."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from uuid import uuid4

import duckdb

from itemcf_db.database.quoting import join_sql
from itemcf_db.errors import InputError, ItemCFError, QueryError
from itemcf_db.loading.context import LoadContext
from itemcf_db.loading.source import PREVIEW_ROW_COUNT, Source, SqlFragment, get_raw_column, quote_path
from itemcf_db.loading.sources.dataframe import convert_to_arrow
from itemcf_db.options.loading import Query

_PANDAS_PERIOD_FIELD = re.compile(rb'"field_name": ("[^"]*"), "pandas_type": "\w+", "numpy_type": "period')


def open_parquet(context: LoadContext, name: str, path: Path) -> Source:
    scan = t"read_parquet({quote_path(path)}, hive_partitioning = false)"
    # pandas saves a Period as an integer, and records its type only in the metadata. The text prefix keeps the time
    # parser from reading that integer as an epoch.
    metadata = context.db.fetch_value(t"SELECT value FROM parquet_kv_metadata({quote_path(path)}) WHERE key = 'pandas'")
    if period_columns := [json.loads(field) for field in _PANDAS_PERIOD_FIELD.findall(metadata or b"")]:
        replacements = join_sql(", ", (t"'pandas Period ' || {column:id} AS {column:id}" for column in period_columns))
        scan = t"(SELECT * REPLACE ({replacements}) FROM {scan})"
    return build_typed_source(context, name, "Parquet", scan)


def open_query(context: LoadContext, query: Query) -> Source:
    db = context.db
    try:
        statements = db.run_operation(lambda: db.connection.extract_statements(query.sql))
        if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
            raise InputError("The query to load from must be one SELECT statement.")
        # The query runs once, and now: it may be nondeterministic, or read the table that `replace` will empty.
        table = db.create_temp_table(f"source_{uuid4().hex}", statements[0].query)
    except QueryError as error:
        raise InputError(t"The query failed: {error}") from error
    context.cleanup.callback(db.drop_temp_tables, table)
    return build_typed_source(context, "the query", "SQL", table)


def open_object(context: LoadContext, source_object: object) -> Source:
    """Open a pandas, Polars or Arrow table, a sparse matrix or a DuckDB relation."""
    try:
        converted = convert_to_arrow(context, source_object)
    except ItemCFError, MemoryError, KeyboardInterrupt, SystemExit:
        raise
    except BaseException as error:  # A lazy source runs arbitrary code, and a Polars panic is not an Exception.
        raise InputError(t"Cannot read the {type(source_object).__name__}: {type(error).__name__}: {error}") from error
    view_name = f"cf_source_{uuid4().hex}"
    context.cleanup.enter_context(context.db.register_table(view_name, converted.table))
    return build_typed_source(context, converted.name, converted.library, t"{view_name:id}", converted.column_names)


def build_typed_source(
    context: LoadContext, name: str, description: str, scan: SqlFragment, column_names: Sequence[str] | None = None
) -> Source:
    """`column_names` overrides the names that `scan` has."""
    scan_names, types, *_ = zip(*context.db.fetch_rows(t"DESCRIBE FROM {scan}"), strict=True)
    columns = [column.replace("\0", " ").strip() for column in column_names or scan_names]
    relation = t"{scan} AS source({join_sql(', ', map(get_raw_column, range(len(columns))))})"
    preview_rows = context.db.fetch_rows(
        t"SELECT coalesce(left(COLUMNS(*)::VARCHAR, 200), '') FROM (FROM {relation} LIMIT {PREVIEW_ROW_COUNT})"
    )
    return Source(
        name=name,
        description=description,
        relation=relation,
        columns=columns,
        types=types,
        preview_rows=preview_rows,
        first_bytes=ascii(preview_rows).encode(),
    )

"""The second pass of the loader: stores every row with its status, so that invalid rows are counted and excluded."""

from collections import Counter
from typing import NamedTuple
from uuid import uuid4

from itemcf_db.database.quoting import Sql, join_sql
from itemcf_db.errors import InputError
from itemcf_db.loading.column_mapping import READ_ERRORS, ColumnMapping, build_read_error, switch_to_tolerant_parser
from itemcf_db.loading.inference.layout_hints import suggest_layout
from itemcf_db.loading.row_status import (
    RowScan,
    RowStatus,
    build_cause,
    build_stored_values,
    format_select_list,
    select_rows_with_status,
)
from itemcf_db.loading.source import SqlFragment, TolerantFallback, get_raw_column
from itemcf_db.messages import Option

_REPORTED_STATUSES = (RowStatus.WITHOUT_USER, RowStatus.FILTERED, RowStatus.BAD)


class _StatusTable(NamedTuple):
    name: Sql
    row_counts: Counter[RowStatus]


def validate_rows(mapping: ColumnMapping) -> RowScan:
    """Return a scan of the valid rows. A bad row raises InputError, unless `skip_bad_rows` is set.

    Call it outside a transaction, which a failed statement would abort.
    """
    fallback = mapping.source.tolerant_fallback
    table = _validate_with_strict_reader(mapping, fallback) if fallback else None
    if table is None:
        mapping = switch_to_tolerant_parser(mapping)
        try:
            table = _create_status_table(mapping)
        except READ_ERRORS as error:
            raise build_read_error(mapping.context, mapping.source, error) from error
    has_bad_rows = table.row_counts[RowStatus.BAD] > 0
    if has_bad_rows and not mapping.context.options.skip_bad_rows:
        raise _build_bad_row_error(mapping, table)
    user_id = t"user_id" if "user" in mapping.roles else t"NULL"
    return RowScan(
        mapping,
        select_list=join_sql(", ", build_stored_values(mapping).keys()),
        from_clause=t"{table.name} WHERE _status = {RowStatus.VALID}",
        excluded_counts=Counter({status: table.row_counts[status] for status in _REPORTED_STATUSES}),
        bad_rows_query=_select_bad_rows(mapping, table, t"{user_id}, _content") if has_bad_rows else None,
    )


def _validate_with_strict_reader(mapping: ColumnMapping, fallback: TolerantFallback) -> _StatusTable | None:
    """Return None if the source needs the tolerant parser, which is slower."""
    try:
        table = _create_status_table(mapping)
    except READ_ERRORS:
        return None
    # DuckDB's reader returns no line numbers, so a bad row can be located only if every line is one row.
    if table.row_counts[RowStatus.BAD] and table.row_counts.total() != fallback.count_lines():
        mapping.context.db.drop_temp_tables(table.name)
        return None
    return table


def _create_status_table(mapping: ColumnMapping) -> _StatusTable:
    context = mapping.context
    source = mapping.source
    cells = join_sql(", ", (t"coalesce({get_raw_column(index)}::VARCHAR, '')" for index in source.column_indices))
    original_content = t"_content" if source.has_error_columns else t"NULL"
    width_error = t"_width_error" if source.has_cell_list else t"NULL::VARCHAR"
    # The attributes of items are parsed later, from the raw columns.
    retained_columns = r"^_(status|line|c\d+)$" if context.kind == "items" else "^_(status|line)$"
    order_clause = t"" if context.options.where is None else t"ORDER BY _row_number"
    is_bad = t"_status = {RowStatus.BAD}"
    query = t"""
        SELECT {format_select_list(build_stored_values(mapping))}, COLUMNS({retained_columns}),
            CASE WHEN {is_bad} THEN {build_cause(mapping)} END::VARCHAR AS _cause,
            CASE WHEN {is_bad} THEN coalesce({original_content}, concat_ws(',', {cells})) END AS _content,
            CASE WHEN {is_bad} THEN {width_error} END AS _width_error
        FROM ({select_rows_with_status(mapping)}) {order_clause}
    """
    table = context.db.create_temp_table(f"validated_{uuid4().hex}", query)
    context.cleanup.callback(context.db.drop_temp_tables, table)
    row_counts = context.db.fetch_rows(t"SELECT _status, count(*) FROM {table} GROUP BY ALL")
    return _StatusTable(table, Counter({RowStatus(status): row_count for status, row_count in row_counts}))


def _select_bad_rows(mapping: ColumnMapping, table: _StatusTable, extra_columns: SqlFragment) -> SqlFragment:
    return t"""
        SELECT {mapping.source.line_number} AS line, _cause, {extra_columns}
        FROM (SELECT *, rowid + 1 AS _row_number FROM {table.name}) WHERE _status = {RowStatus.BAD}
    """


def _build_bad_row_error(mapping: ColumnMapping, table: _StatusTable) -> InputError:
    context = mapping.context
    source = mapping.source
    bad_rows = _select_bad_rows(mapping, table, t"_width_error")
    [(line, cause, width_error)] = context.db.fetch_rows(t"{bad_rows} ORDER BY line LIMIT 1")
    remedy = t"Correct the row"
    if context.kind not in ("pairs", "users"):  # The calls that stage these have no `skip_bad_rows`.
        other_count = table.row_counts[RowStatus.BAD] - 1
        rows = f"it and {other_count:,} more" if other_count else "it"
        remedy += t", or skip {rows} with {Option('skip_bad_rows', True)}"
    hint = suggest_layout(context, source) if cause == width_error else t""
    return InputError(t"{source.name}, {source.row_noun} {line}: {cause}. Nothing was loaded. {remedy}.{hint}")

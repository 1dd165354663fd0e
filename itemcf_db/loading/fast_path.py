"""The first pass of the loader: one scan that raises at the first row whose status is not VALID."""

from dataclasses import replace

from itemcf_db.database.executor import REJECTED_ROW_MARKER
from itemcf_db.loading.column_mapping import ColumnMapping
from itemcf_db.loading.inference.value_parsers import ColumnParser
from itemcf_db.loading.row_status import (
    RowScan,
    RowStatus,
    build_stored_values,
    format_select_list,
    select_rows_with_status,
)


def build_fast_scan(mapping: ColumnMapping) -> RowScan:
    """Return a scan whose query fails with `ErrorCode.REJECTED_ROW` if any row must be excluded."""
    values = build_stored_values(mapping)
    # One column carries the assertion. A CASE is cheaper on a number than on text.
    numeric_columns = [column for column in values if column in ("rating", "weight")]
    guarded_column = next(iter(numeric_columns or values))
    assertion = t"CASE WHEN _status = {RowStatus.VALID} THEN true ELSE error({REJECTED_ROW_MARKER}) END"
    values[guarded_column] = t"CASE WHEN {assertion} THEN {values[guarded_column]} END"
    rows = select_rows_with_status(_use_fast_parsers(mapping))
    return RowScan(mapping, format_select_list(values), t"({rows})")


def _use_fast_parsers(mapping: ColumnMapping) -> ColumnMapping:
    parsers = dict(mapping.parsers)
    for role, parser in mapping.parsers.items():
        # A fast parser rejects a value by returning NULL, but a NULL user with a basket is a valid anonymous user.
        is_null_valid = role == "user" and "basket" in mapping.roles
        if parser.fast_value is not None and not is_null_valid:
            parsers[role] = ColumnParser(parser.fast_value)
    return replace(mapping, parsers=parsers)

"""Infers the SQL type of a column without a role, for the attributes of items and for the option `where`."""

import re
from typing import NamedTuple

from itemcf_db.database.quoting import join_sql
from itemcf_db.loading.context import LoadContext
from itemcf_db.loading.inference.value_parsers import (
    exclude_parse_errors,
    fetch_sample,
    infer_decimal_separator,
    is_present,
)
from itemcf_db.loading.source import Source, SqlFragment, get_raw_column

# A leading zero or plus sign, or more digits than a number holds, indicates a code: 007, +4420, a long barcode.
_INTEGER = r"0|-?[1-9]\d{0,17}"
_CODE = r"^(-?0\d|\+|-?\d{16,}$|\d+[eE]\d+$)|_|^[^\d]*$"


class TypedColumn(NamedTuple):
    value: SqlFragment
    sql_type: str | None  # None if the column is empty.


class _Conversion(NamedTuple):
    sql_type: str
    is_convertible: SqlFragment
    value: SqlFragment


def infer_column_type(context: LoadContext, source: Source, index: int) -> TypedColumn:
    """Return the narrowest type that holds the column's values without loss, and the SQL that converts them."""
    if source.types is None:
        return _infer_text_column_type(context, source, index)
    column = get_raw_column(index)
    sql_type = source.get_type(index)
    if sql_type.startswith("ENUM") or "NULL" in sql_type:
        return TypedColumn(t"{column}::VARCHAR", "VARCHAR")
    value_count = context.db.fetch_value(t"SELECT count({column}) FROM {source.relation}")
    return TypedColumn(column, sql_type if value_count else None)


def _infer_text_column_type(context: LoadContext, source: Source, index: int) -> TypedColumn:
    column = get_raw_column(index)
    name = source.columns[index]
    text = t"cf_work.clean_text({column})"
    separator = infer_decimal_separator(context, source, fetch_sample(context, source, index))
    tests = (
        t"bool_and(coalesce({conversion.is_convertible}, false)) FILTER ({is_present(t'cell')})"
        for conversion in _list_conversions(t"cell", name, separator)
    )
    [(value_count, *test_results)] = context.db.fetch_rows(t"""
        SELECT count(cell), {join_sql(", ", tests)}
        FROM (
            SELECT DISTINCT {text} AS cell FROM {source.relation} WHERE {text} <> {name}{exclude_parse_errors(source)}
        )
    """)
    for conversion, is_convertible in zip(_list_conversions(text, name, separator), test_results, strict=True):
        if is_convertible:
            return TypedColumn(t"CASE WHEN {is_present(column)} THEN {conversion.value} END", conversion.sql_type)
    return TypedColumn(text, "VARCHAR" if value_count else None)


def _list_conversions(text: SqlFragment, column_name: str, decimal_separator: str) -> list[_Conversion]:
    """Return the conversions of `text`, from the narrowest type to the widest."""
    is_boolean = t"lower({text}) IN ('true', 'false', 'yes', 'no')"
    # PostgreSQL writes booleans as lowercase t and f. In a gender column, f is a code.
    if not re.search("gender|sex", column_name, re.IGNORECASE):
        is_boolean += t" OR {text} IN ('t', 'f')"
    number = t"cf_work.parsed_number({text}, {decimal_separator})"
    date = t"try_cast({text} AS DATE)"
    timestamp = t"cf_work.parsed_time({text}, 'named')"
    return [
        _Conversion("BOOLEAN", is_boolean, t"lower({text}) IN ('true', 'yes', 't')"),
        _Conversion("BIGINT", t"regexp_full_match({text}, {_INTEGER})", t"try_cast({text} AS BIGINT)"),
        _Conversion("DOUBLE", t"NOT regexp_matches({text}, {_CODE}) AND isfinite({number})", number),
        _Conversion("DATE", t"{text} LIKE '____-__-__' AND {date} IS NOT NULL", date),
        _Conversion("TIMESTAMP", t"{text} LIKE '____-__-__%' AND {timestamp} IS NOT NULL", timestamp),
    ]

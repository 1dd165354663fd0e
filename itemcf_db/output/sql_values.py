"""Fetches query results so that each value prints as DuckDB prints it, and encodes those values as JSON.

Python's own types would change some values: timedelta has no months, datetime no infinity and no nanoseconds.
"""

import json
import math
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import duckdb
from duckdb.sqltypes import DuckDBPyType

from itemcf_db.database.quoting import Sql, join_sql, render_sql

NATIVE_TYPE = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|DOUBLE|BOOLEAN|VARCHAR")
TEMPORAL_TYPE = re.compile(r"DATE|INTERVAL|TIME.*")
NESTED_TYPE_IDS = {"list", "array", "struct", "tuple", "map", "union", "variant"}
JSON_STRING_OR_NON_FINITE = re.compile(r'("(?:[^"\\]|\\.)*")|-?Infinity|-?NaN')
_encode_string = json.JSONEncoder(ensure_ascii=False).encode


class TemporalText(str):
    """A date, a time or an interval. It is not user input, so a leading minus sign needs no CSV escaping."""


class NumberText(str):
    """A DECIMAL or a BIGNUM, with all of its digits."""


class NestedText(str):
    """A nested value as text. `json_text` is the same value as JSON."""

    json_text: str


class Conversion(NamedTuple):
    expression: Sql  # The SQL expression to fetch.
    converter: Callable[[Any], Any] | None = None  # It is applied to each non-NULL result.


def _create_nested_text(text_and_json: list[str | None]) -> NestedText | None:
    text, json_text = text_and_json
    if text is None:
        return None
    value = NestedText(text)
    value.json_text = json_text or "null"
    return value


def _choose_conversion(column: Sql, column_type: DuckDBPyType) -> Conversion:
    type_name = str(column_type)
    if column_type.id in NESTED_TYPE_IDS or type_name == "JSON":
        return Conversion(render_sql(t"[{column}::VARCHAR, to_json({column})::VARCHAR]"), _create_nested_text)
    if NATIVE_TYPE.fullmatch(type_name):
        return Conversion(column)
    if type_name == "FLOAT":  # A direct cast would print 0.1 as 0.10000000149011612.
        return Conversion(render_sql(t"{column}::VARCHAR::DOUBLE"))
    text_expression = render_sql(t"{column}::VARCHAR")
    if column_type.id in ("decimal", "bignum"):
        return Conversion(text_expression, NumberText)
    return Conversion(text_expression, TemporalText if TEMPORAL_TYPE.fullmatch(type_name) else None)


def fetch_rows(relation: duckdb.DuckDBPyRelation) -> list[tuple[Any, ...]]:
    """Return the rows as None, bool, int, float and str. DuckDB itself formats every other type."""
    columns = [render_sql(t"#{position}") for position in range(1, len(relation.types) + 1)]
    expressions, converters = zip(*map(_choose_conversion, columns, relation.types, strict=True), strict=True)
    if list(expressions) != columns:
        # DuckDB would read a `Sql`, or any other subclass of `str`, as one column name.
        relation = relation.project(str(join_sql(", ", expressions)))
    rows = relation.fetchall()
    if not rows or not any(converters):
        return rows
    converted_columns = map(_convert_values, converters, zip(*rows, strict=True), strict=True)
    return list(zip(*converted_columns, strict=True))


def _convert_values(converter: Callable[[Any], Any] | None, values: Sequence[Any]) -> Sequence[Any]:
    if converter is None:
        return values
    return [None if value is None else converter(value) for value in values]


def encode_json(value: str | float | None) -> str:
    """Encode one value of `fetch_rows` as JSON. JSON has no NaN and no infinity, so those become null."""
    match value:
        case None:
            return "null"
        case bool():
            return "true" if value else "false"
        case int() | float():
            return str(value) if math.isfinite(value) else "null"
        case NumberText():  # DuckDB prints a DECIMAL(2, 2) as .50, and JSON requires the 0.
            return re.sub(r"^(-?)\.", r"\g<1>0.", value)
        case NestedText():
            return JSON_STRING_OR_NON_FINITE.sub(lambda token: token[1] or "null", value.json_text)
    return _encode_string(value)

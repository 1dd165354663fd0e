"""Parameter substitution for user SQL.

Values are inlined as constants instead of being bound. Macros such as `recommend` choose their plan from their
arguments, and DuckDB binds parameters only in the last of several statements.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from string.templatelib import Template
from typing import Any, NamedTuple
from uuid import UUID

import duckdb

from itemcf_db.database.executor import Database
from itemcf_db.database.quoting import join_sql, render_sql
from itemcf_db.errors import OptionError
from itemcf_db.messages import Option

type Parameters = Sequence[Any] | Mapping[str, Any]

PLACEHOLDER_PATTERN = re.compile(rb"\?\d*|\$[\w\x80-\xff]+")


class _Placeholder(NamedTuple):
    name: str  # The parameter's lowercase name, or its 1-based position.
    start: int  # Offsets are in bytes of UTF-8.
    end: int


@contextmanager
def substitute_parameters(db: Database, query: str, params: Parameters) -> Iterator[str]:
    """Yield `query` with each `?`, `$1` or `$name` replaced. Tables in `params` are registered within the block."""
    values = _index_parameters(params)
    placeholders = list(_find_placeholders(query))
    for placeholder in placeholders:
        if placeholder.name not in values:
            raise OptionError(
                t"The query needs the parameter ${placeholder.name}, which is missing from {Option('params')}."
            )
    referenced_names = {placeholder.name for placeholder in placeholders}
    with ExitStack() as registrations:
        replacements: dict[str, Template] = {}
        for index, (name, value) in enumerate(values.items()):
            is_referenced = name in referenced_names
            if _is_table(value) and is_referenced:
                alias = f"cf_parameter_{index}"
                registrations.enter_context(db.register_table(alias, _materialize_table(value)))
                replacements[name] = t"{alias:id}"
            elif _is_table(value) and isinstance(params, Mapping):  # The query uses `name` as a table name.
                _validate_table_name(db, name)
                registrations.enter_context(db.register_table(name, _materialize_table(value)))
            elif is_referenced:
                # Without the parentheses, `1-?` with a negative value would start a comment.
                replacements[name] = t"({_format_constant(name, value)})"
            else:
                raise OptionError(t"{Option('params')} contains ${name}, but the query has no placeholder for it.")
        yield _replace_placeholders(query, placeholders, replacements)


def _index_parameters(params: Parameters) -> dict[str, Any]:
    """Return the values of `params` by placeholder name."""
    if isinstance(params, str | bytes) or not isinstance(params, Sequence | Mapping):
        raise OptionError(
            t"{Option('params')} must be a list, for ? or $1, or a dict, for $name; got {type(params).__name__}."
        )
    entries = params.items() if isinstance(params, Mapping) else enumerate(params, 1)
    return {str(name).lower(): value for name, value in entries}


def _find_placeholders(query: str) -> Iterator[_Placeholder]:
    """Yield the placeholders that are outside strings, quoted identifiers and comments."""
    encoded = query.encode()
    anonymous_count = 0
    for offset, token_type in duckdb.tokenize(query):
        match = PLACEHOLDER_PATTERN.match(encoded, offset)
        if token_type != duckdb.token_type.operator or not match:
            continue
        if match[0] == b"?":
            anonymous_count += 1
            name = str(anonymous_count)
        else:
            name = match[0][1:].decode().lower()
        yield _Placeholder(name, match.start(), match.end())


def _replace_placeholders(query: str, placeholders: list[_Placeholder], replacements: Mapping[str, Template]) -> str:
    encoded = query.encode()
    for placeholder in reversed(placeholders):
        replacement = render_sql(t" {replacements[placeholder.name]} ").encode()
        encoded = encoded[: placeholder.start] + replacement + encoded[placeholder.end :]
    return encoded.decode()


def _is_table(value: Any) -> bool:
    return hasattr(type(value), "columns")


def _materialize_table(table: Any) -> object:
    """Fetch the rows of a lazy frame or of another connection's relation, which cannot be registered directly."""
    if isinstance(table, duckdb.DuckDBPyRelation):
        return table.to_arrow_table()
    return table.collect() if hasattr(type(table), "collect") else table


def _validate_table_name(db: Database, name: str) -> None:
    """Reject a `name` that shadows a table. Shadowing `clicks` or `items` would change what built-in macros read."""
    if db.has_rows(t"FROM information_schema.tables WHERE lower(table_name) = {name}"):
        raise OptionError(
            f"The database already has a table or view named {name!r}. "
            f"Refer to the parameter as ${name}, or rename the parameter."
        )


def _is_numpy_temporal(value: Any) -> bool:
    """Whether `value` is a NumPy scalar or array of the type datetime64 or timedelta64."""
    dtype_kind = getattr(getattr(value, "dtype", None), "kind", "")
    return dtype_kind in ("M", "m") and type(value).__module__ == "numpy"


def _format_constant(name: str, value: Any) -> Template:
    """Return the SQL constant for the `value` of the parameter `name`."""
    match value:
        case _ if type(value).__name__ in ("NAType", "NaTType"):  # These are pandas' missing values.
            return t"NULL"
        case _ if _is_numpy_temporal(value):  # At nanosecond resolution, tolist() would return integers.
            return _format_constant(name, value.astype(f"{value.dtype.kind}8[us]").tolist())
        case _ if hasattr(value, "tolist"):  # A NumPy scalar or array, or a Series.
            return _format_constant(name, value.tolist())
        case datetime() if value.tzinfo:
            return t"{value.astimezone(UTC).replace(tzinfo=None)}"
        case None | bool() | int() | float() | str() | datetime() | timedelta():
            return t"{value:literal}"
        case date():
            return t"{str(value)}::DATE"
        case time():
            return t"{str(value)}::TIME"
        case UUID():
            return t"{str(value)}::UUID"
        case Decimal() if value.is_finite():
            return t"{format(value, 'f'):sql}"
        case Decimal():
            return t"{float(value)}"
        case bytes():
            return t"unhex({value.hex()})"
        case Mapping():
            return t"map({_format_constant(name, list(value))}, {_format_constant(name, list(value.values()))})"
        case list() | tuple() | set() | frozenset() | range():
            elements = join_sql(", ", (_format_constant(name, element) for element in value))
            return t"[{elements}]"
    raise OptionError(
        f"The parameter ${name} has the type {type(value).__name__}, which is not supported. "
        "Pass a number, a string, a date or time, a list, a dict or a DataFrame."
    )

"""Results as plain Python values, for the terminal and for JSON. This module does not import pandas."""

import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, count
from operator import add
from typing import Any

import duckdb

from itemcf_db.database.executor import SQL_LOG_LEVEL, Database
from itemcf_db.output.sql_values import encode_json, fetch_rows
from itemcf_db.progress import log
from itemcf_db.ranking.rows import select_columns

FLOAT32_LIMIT = 3e38  # Just below the largest float32, above which `struct` raises OverflowError.
_pack_float32 = struct.Struct("f").pack


@dataclass(frozen=True)
class Table:
    columns: list[str]
    rows: list[tuple[Any, ...]]

    def to_records(self) -> list[dict[str, Any]]:
        names = self._get_unique_names()
        return [dict(zip(names, row, strict=True)) for row in self.rows]

    def to_json(self) -> str:
        """Return a JSON array with one object per row, each on its own line."""
        keys = [f"{encode_json(name)}: " for name in self._get_unique_names()]
        objects = ("{" + ", ".join(map(add, keys, map(encode_json, row), strict=True)) + "}" for row in self.rows)
        return "[" + ",\n ".join(objects) + "]"

    def _get_unique_names(self) -> list[str]:
        """Add a numeric suffix to each repeated column name. A join can repeat a name, but a JSON object cannot."""
        names: list[str] = []
        for name in self.columns:
            candidates = chain([name], (f"{name}_{number}" for number in count(1)))
            names.append(next(candidate for candidate in candidates if candidate not in names))
        return names


def build_list_table(columns: Mapping[str, Sequence[Any]]) -> Table:
    return Table(list(columns), list(_format_list_rows(columns)))


def build_list_records(rows: list[Any], column_names: tuple[str, ...]) -> list[dict[str, Any]]:
    formatted_rows = _format_list_rows(select_columns(rows, column_names))
    return [dict(zip(column_names, row)) for row in formatted_rows]  # noqa: B905 - `strict` is slower


def _format_list_rows(columns: Mapping[str, Sequence[Any]]) -> Iterator[tuple[Any, ...]]:
    """Transpose the `columns` of a list to rows, with ids as text, and scores in their shortest form."""
    formatted_columns: list[Iterable[Any]] = []
    for name, values in columns.items():
        if name.endswith("_id"):
            formatted_columns.append(map(str, values))
        elif name in ("score", "similarity"):
            formatted_columns.append(map(_shorten_float32, values))
        else:
            formatted_columns.append(values)
    return zip(*formatted_columns, strict=True)


def _shorten_float32(value: float | None) -> float | None:
    """Return the shortest decimal that equals `value` as a float32: 0.1, not 0.10000000149."""
    if value is None or not abs(value) < FLOAT32_LIMIT:  # The comparison is also false for NaN.
        return value
    packed_value = _pack_float32(value)
    for number_format in ("%.6g", "%.7g", "%.8g"):
        rounded_value = float(number_format % value)
        if _pack_float32(rounded_value) == packed_value:
            return rounded_value
    return float(f"{value:.9g}")


def fetch_table(db: Database, sql: str) -> Table:
    """Run `sql`, and return its result with each value as DuckDB prints it."""
    log.log(SQL_LOG_LEVEL, "%s", sql)
    return db.run_operation(lambda: _run_query(db.connection, sql))


def _run_query(connection: duckdb.DuckDBPyConnection, sql: str) -> Table:
    relation = connection.sql(sql)
    if relation is None:  # The statement has no result.
        return Table([], [])
    return Table(relation.columns, fetch_rows(relation))

"""Converts pandas, Polars and Arrow tables, sparse matrices and relations to Arrow tables that DuckDB can scan."""

import re
import sys
from collections.abc import Iterator
from datetime import datetime
from itertools import accumulate, chain
from typing import Any, NamedTuple

lazy import pandas as pd
lazy import pyarrow as pa
lazy from scipy import sparse

from itemcf_db.errors import InputError
from itemcf_db.loading.context import LoadContext
from itemcf_db.loading.source import get_raw_column
from itemcf_db.loading.sources.nested import MAX_DEPTH, MAX_NESTED_COLUMNS, KeyPath
from itemcf_db.messages import Option

_ARROW_SAFE_OBJECT_TYPES = ("string", "empty", "boolean", "date", "bytes")  # Results of pandas' `infer_dtype`.


class ConvertedTable(NamedTuple):
    name: str  # For messages.
    library: str  # For the report.
    table: object
    column_names: list[str] | None = None  # None if `table` has the original names.


def convert_to_arrow(context: LoadContext, source_object: Any) -> ConvertedTable:
    # An object cannot belong to a library that is not imported, so these tests import nothing.
    if "scipy.sparse" in sys.modules and sparse.issparse(source_object):
        return _convert_pandas("the matrix", "SciPy", _convert_sparse_matrix(context, source_object))
    if "pandas" in sys.modules and isinstance(source_object, pd.DataFrame):
        return _convert_pandas("the DataFrame", "pandas", _move_index_to_columns(source_object, context.options.layout))
    if hasattr(source_object, "__arrow_c_stream__") or hasattr(source_object, "collect_schema"):
        return ConvertedTable("the table", "Arrow", _materialize_table(source_object))
    raise InputError(
        t"Cannot load a {type(source_object).__name__}. Expected a path, a pandas, Polars or Arrow table, "
        t"a SciPy sparse matrix, a DuckDB relation or a Query."
    )


def _convert_sparse_matrix(context: LoadContext, matrix: Any) -> Any:
    """Return a frame with one row per stored entry. The row index is the user, and the column index the item.

    Among duplicate entries, the last rating wins, and weights are summed.
    """
    if matrix.ndim != 2 or context.kind not in ("ratings", "clicks", "pairs"):
        raise InputError("A sparse matrix needs a row for each user and a column for each item, and loads as events.")
    if context.options.layout != "rows":
        raise InputError(t"A sparse matrix always has users as rows. Omit {Option('layout')}.")
    entries = matrix.tocoo()
    values = entries.data if entries.dtype.kind in "fc" else entries.data.astype("float64")  # An int8 sum overflows.
    summed = sparse.csr_array((values, entries.coords), shape=entries.shape)
    if context.kind == "ratings" and summed.nnz < entries.nnz:
        ratings = pd.DataFrame({"user_id": entries.row, "item_id": entries.col, "rating": values})
        return ratings.drop_duplicates(["user_id", "item_id"], keep="last").sort_values(["user_id", "item_id"])
    if context.kind == "clicks":  # An explicit zero can be a rating, but not a click.
        summed.eliminate_zeros()
    entries = summed.tocoo()
    value_column = "rating" if context.kind == "ratings" else "weight"
    return pd.DataFrame({"user_id": entries.row, "item_id": entries.col, value_column: entries.data}, copy=False)


def _materialize_table(source_object: Any) -> object:
    """Return an Arrow table, which can be scanned twice, unlike a stream or another connection's relation."""
    if hasattr(source_object, "collect"):
        source_object = source_object.collect()
    polars = sys.modules.get("polars")
    if polars and isinstance(source_object, polars.DataFrame):
        # Arrow would receive the addresses of objects, and has no 128-bit integers.
        unsupported = [column for column in source_object if str(column.dtype) in ("Object", "Int128", "UInt128")]
        source_object = source_object.with_columns(
            polars.Series(column.name, map(_format_value, column), polars.String) for column in unsupported
        )
    table = pa.table(source_object)
    for index, field in enumerate(table.schema):
        if re.search("halffloat|decimal256|pandas", f"{field.type} {field.metadata}"):  # DuckDB lacks these types.
            values = table.select([index]).to_pandas().iloc[:, 0].astype("string")
            table = table.set_column(index, field.name, pa.array(values))
    return table


def _move_index_to_columns(frame: Any, layout: str) -> Any:
    if named_levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        return frame.reset_index(named_levels)  # `groupby` leaves the ids in the index.
    has_text_index = not isinstance(frame.index, pd.RangeIndex) and frame.index.dtype.kind == "O"
    return frame.reset_index() if layout in ("lists", "matrix") and has_text_index else frame


def _convert_pandas(name: str, library: str, frame: Any) -> ConvertedTable:
    """DuckDB can scan pandas directly, but in chunks smaller than its row groups, which it then copies again."""
    columns = {
        str(get_raw_column(index)): _convert_column(column).reset_index(drop=True)
        for index, (_, column) in enumerate(frame.items())
    }
    table = _materialize_table(pd.DataFrame(columns, copy=False))
    return ConvertedTable(name, library, table, column_names=list(map(str, frame.columns)))


def _convert_column(column: Any) -> Any:
    if column.dtype == "object" and _is_struct_like(column.array):
        return pd.Series(pd.arrays.ArrowExtensionArray(_build_nested_array(list(column))))
    return _unify_value_types(column)


def _unify_value_types(column: Any) -> Any:
    """Arrow infers a type from the first Python objects, and would truncate a datetime that follows dates."""
    if column.dtype == "category" and column.cat.categories.inferred_type not in ("string", "integer", "floating"):
        column = pd.Series(list(column))
    dtype = column.dtype
    object_type = pd.api.types.infer_dtype(column) if dtype == "object" else None
    if object_type == "date" and any(isinstance(value, datetime) for value in column.dropna()):
        return pd.to_datetime(column, utc=True).dt.tz_localize(None)
    has_unsafe_objects = object_type is not None and object_type not in _ARROW_SAFE_OBJECT_TYPES
    if has_unsafe_objects or dtype.kind == "c" or isinstance(dtype, pd.IntervalDtype | pd.SparseDtype):
        return column.astype(object).map(_format_value, na_action="ignore").astype("string")
    if isinstance(dtype, pd.PeriodDtype):
        return column.dt.start_time
    return column.astype("float32") if dtype == "float16" else column


def _is_missing(value: object) -> bool:
    return value is None or value is pd.NA or (isinstance(value, float) and value != value)


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", None) == 1


def _iterate_key_paths(value: Any, path: KeyPath = ()) -> Iterator[KeyPath]:
    """Yield the path of each key in a dict or in a list of dicts, depth first."""
    for element in value if _is_list(value) else [value]:
        if isinstance(element, dict):
            for key, child in element.items():
                yield (*path, key)
                yield from _iterate_key_paths(child, (*path, key))


def _is_struct_like(values: Any) -> bool:
    """Return whether `values` are dicts, or lists of dicts, whose keys can be the fields of a struct.

    A dict whose keys are data, such as item ids, would need a field for each key, and so stays text.
    """
    paths: set[KeyPath] = set()
    for value in values:
        if _is_missing(value):
            continue
        if not all(isinstance(element, dict) for element in (value if _is_list(value) else [value])):
            return False
        for path in _iterate_key_paths(value):
            paths.add(path)
            if len(paths) > MAX_NESTED_COLUMNS or len(path) > MAX_DEPTH:
                return False
    if not paths or not all(isinstance(key, str) and key and key.isprintable() for *_, key in paths):
        return False
    return len({(*parents, key.lower()) for *parents, key in paths}) == len(paths)  # DuckDB ignores the case of fields.


def _build_nested_array(values: list[Any]) -> Any:
    """Return an Arrow array with structs for dicts. As in a column, the values of a field may have mixed types."""
    present = [value for value in values if not _is_missing(value)]
    null_mask = pa.array(map(_is_missing, values), pa.bool_())
    if all(isinstance(value, dict) for value in present) and any(present):
        keys = list(dict.fromkeys(chain.from_iterable(present)))
        records = [value if isinstance(value, dict) else {} for value in values]
        fields = [_build_nested_array([record.get(key) for record in records]) for key in keys]
        return pa.StructArray.from_arrays(fields, keys, mask=null_mask)
    if all(map(_is_list, present)) and _is_struct_like(present):
        lists: list[Any] = [value if _is_list(value) else [] for value in values]
        offsets = pa.array(accumulate(map(len, lists), initial=0), pa.int32())
        return pa.ListArray.from_arrays(offsets, _build_nested_array(list(chain.from_iterable(lists))), mask=null_mask)
    column = pd.Series(values, dtype=object)
    if not present:
        return pa.nulls(len(values), pa.string())
    if all(type(value) is int and abs(value) < 2**63 for value in present):
        return pa.array(column, pa.int64())
    if all(isinstance(value, float) for value in present):
        return pa.array(column, pa.float64())
    return pa.array(_unify_value_types(column))


def _format_value(value: Any) -> str | None:
    if value is None:
        return None
    if isinstance(value, set | frozenset):
        return "|".join(sorted(map(str, value)))
    if isinstance(value, list | tuple) or getattr(value, "ndim", None):
        return "|".join(map(str, value))
    is_exact_integer = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    return str(int(value) if is_exact_integer else value)

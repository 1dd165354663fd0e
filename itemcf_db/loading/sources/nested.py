"""Nested JSON objects and structs as columns with dotted names, such as `user.id` and `events.ts`.

If the item is inside an array of objects, each element of that array becomes a row.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import duckdb

from itemcf_db.database.quoting import join_sql
from itemcf_db.errors import InputError
from itemcf_db.loading.context import LoadContext
from itemcf_db.loading.inference import column_names
from itemcf_db.loading.source import PREVIEW_ROW_COUNT, Source, SqlFragment, get_raw_column
from itemcf_db.options.loading import get_column_option

type KeyPath = tuple[str, ...]

MAX_NESTED_COLUMNS = 200
MAX_DEPTH = 8


class Field(NamedTuple):
    path: KeyPath
    array_path: KeyPath  # Of the enclosing array of objects. Empty if there is none.
    sql_type: str

    @property
    def name(self) -> str:
        return ".".join(self.path)


def list_fields(structure: Any, path: KeyPath = (), array_path: KeyPath = ()) -> Iterator[Field]:
    """The leaves of a structure in the format of DuckDB's `json_structure`."""
    match structure:
        case dict() if len(path) < MAX_DEPTH:
            for key, child in structure.items():
                yield from list_fields(child, (*path, key), array_path)
        case [dict() as element] if not array_path:
            yield from list_fields(element, path, path)
        case [str() as element_type]:
            yield Field(path, array_path, f"{element_type}[]")
        case str():
            yield Field(path, array_path, structure)


def _describe_type(sql_type: Any) -> Any:
    if sql_type.id == "struct":
        return {name: _describe_type(child) for name, child in sql_type.children}
    return [_describe_type(sql_type.children[0][1])] if sql_type.id in ("list", "array") else str(sql_type)


def flatten_structs(context: LoadContext, source: Source) -> Source:
    """Expose the fields of struct columns. A source without struct columns is returned unchanged."""
    structure = {
        name: _describe_type(duckdb.sqltype(sql_type))
        for name, sql_type in zip(source.columns, source.types or (), strict=False)
        if sql_type.startswith("STRUCT")
    }
    return add_fields(context, source, select_fields(context, source, list_fields(structure))) if structure else source


def _is_candidate(context: LoadContext, role: str, name: str) -> bool:
    if context.options.get_column(role) is not None:
        return column_names.matches_option(name, context.options.get_column_name(role))
    rank = column_names.rank_name(context.kind, role, name)
    if rank is None or rank >= column_names.WEAK_MATCH:
        return False
    return role != "time" or column_names.has_time_word(name)


def select_fields(context: LoadContext, source: Source, fields: Iterable[Field]) -> list[Field]:
    """The nested fields to expose as columns. Empty if the top-level columns suffice."""
    nested = {field.name: field for field in fields if len(field.path) > 1 and field.name not in source.columns}
    parents = {field.path[0] for field in nested.values()}
    scalar_names = [name for name in source.columns if name not in parents]
    scalar_names += [name for name, field in nested.items() if not field.array_path]
    roles = column_names.STORED_COLUMNS[context.kind]
    has_item = _has_scalar_item(context, scalar_names)
    array_path = () if has_item else _select_array(context, source, [*nested.values()])
    reachable = [field for field in nested.values() if field.array_path in ((), array_path)]
    condition = context.options.where or ""
    relevant = [
        field
        for field in reachable
        if any(_is_candidate(context, role, field.name) for role in roles) or f'"{field.name}"' in condition
    ]
    if has_item and (context.kind == "items" or not relevant):
        return relevant
    selected = {*relevant, *reachable[:MAX_NESTED_COLUMNS]}  # An error message can then list them.
    return [field for field in reachable if field in selected]


def _has_scalar_item(context: LoadContext, scalar_names: list[str]) -> bool:
    """Return whether no array has to be unnested to reach the item."""
    if "item" not in column_names.STORED_COLUMNS[context.kind]:
        return True
    is_selected_by_position = context.options.item_col is not None and not context.options.get_column_name("item")
    return is_selected_by_position or any(_is_candidate(context, "item", name) for name in scalar_names)


def _select_array(context: LoadContext, source: Source, fields: list[Field]) -> KeyPath:
    in_arrays = [field for field in fields if field.array_path]
    candidates = [field for field in in_arrays if _is_candidate(context, "item", field.name)] or in_arrays
    array_paths = {field.array_path for field in candidates}
    if len(array_paths) > 1:
        paths = ", ".join(repr(field.name[:40]) for field in candidates[:30])
        raise InputError(
            t"{source.name} has several arrays of objects. Set {get_column_option('item')} to one of the paths {paths}."
        )
    return next(iter(array_paths), ())


def format_json_pointer(path: KeyPath) -> str:
    return "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in path)


def extract_json_text(value: SqlFragment, document: SqlFragment, pointer: str) -> SqlFragment:
    """Return SQL for a cell, given the text `value` at `pointer` in `document`. An array is joined with `|`."""
    is_array = t"{value} ^@ '[' AND json_type({document}, {pointer}) = 'ARRAY'"
    return t"nullif(CASE WHEN {is_array} THEN array_to_string({value} ->> '$[*]', '|') ELSE {value} END, '')"


def _extract_struct_field(source: Source, field: Field) -> SqlFragment:
    value = t"_element" if field.array_path else t"{get_raw_column(source.columns.index(field.path[0]))}"
    for key in field.path[len(field.array_path) or 1 :]:
        value = t"struct_extract({value}, {key})"
    return value


def _extract_field(source: Source, field: Field) -> SqlFragment:
    if source.types is not None:
        return _extract_struct_field(source, field)
    document = t"_element" if field.array_path else t"_json"
    pointer = format_json_pointer(field.path[len(field.array_path) :])
    return extract_json_text(t"json_extract_string({document}, {pointer})", document, pointer)


def _unnest_array(source: Source, array_path: KeyPath) -> SqlFragment:
    """Return a relation with one row for each `_element`, and the source's row number as `_line`."""
    parent_columns = t"*"
    if source.types is not None:
        elements = _extract_struct_field(source, Field(array_path, array_path=(), sql_type=""))
    else:
        array = t"json_extract(_json, {format_json_pointer(array_path)})"
        # A malformed line, or a value that is not an array, keeps one row and is validated like any other.
        elements = t"""CASE WHEN _parse_error IS NOT NULL THEN [NULL::JSON]
            WHEN starts_with({array}::VARCHAR, '[') THEN json_extract({array}, '$[*]')
            WHEN {array}::VARCHAR <> 'null' THEN [{array}] END"""
        if len(array_path) == 1:
            array_column = get_raw_column(source.columns.index(array_path[0]))
            parent_columns = t"* REPLACE (NULL::VARCHAR AS {array_column})"
    numbered_rows = t"(SELECT *, row_number() OVER () AS _line FROM {source.relation})"
    return t"(SELECT {parent_columns}, unnest({elements}) AS _element FROM {numbered_rows})"


def add_fields(context: LoadContext, source: Source, fields: list[Field]) -> Source:
    """Return `source` with `fields` as further columns."""
    if not fields:
        return source
    if array_path := max(field.array_path for field in fields):
        source = replace(
            source,
            relation=_unnest_array(source, array_path),
            line_number=t"_line",
            is_unnested=True,
            description=f"{source.description}, one row for each element of {'.'.join(array_path)!r}",
        )
    fields_by_index = dict(enumerate(fields, len(source.columns)))
    values = (t"{_extract_field(source, field)} AS {get_raw_column(index)}" for index, field in fields_by_index.items())
    relation = t"(SELECT *, {join_sql(', ', values)} FROM {source.relation})"
    cells = rt"coalesce(left(COLUMNS('^_c\d+$')::VARCHAR, 200), '')"
    array_columns = {index for index, field in fields_by_index.items() if field.sql_type.endswith("]")}
    return replace(
        source,
        relation=relation,
        columns=[*source.columns, *(field.name.replace("\0", " ") for field in fields)],
        types=source.types and [*source.types, *(field.sql_type for field in fields)],
        preview_rows=context.db.fetch_rows(t"SELECT {cells} FROM (FROM {relation} LIMIT {PREVIEW_ROW_COUNT})"),
        array_columns=source.array_columns | array_columns,
    )

"""Opens JSON Lines, or one JSON array of objects. Keys are collected from the whole file."""

import json
import re
from dataclasses import replace

from itemcf_db.database.quoting import join_sql
from itemcf_db.errors import InputError, QueryError
from itemcf_db.loading.context import LoadContext
from itemcf_db.loading.source import (
    MAX_COLUMNS,
    PREVIEW_ROW_COUNT,
    Source,
    SqlFragment,
    TolerantFallback,
    get_raw_column,
    quote_path,
)
from itemcf_db.loading.sources import nested
from itemcf_db.loading.sources.text import TextFile, build_line_scan, count_lines

MAX_STRUCTURES = 10_000
_JSON_START = re.compile(r"""[\ufeff\s]*(?:(?:```|#|//).*\n\s*)*(?P<array>\[\s*)?\{\s*(?:"|(?P<python>u?'.*?':))""")
_BLANK_OR_COMMENT = r"^\s*($|```|#|//)"
# `bad_rows` stores a truncated line unescaped, so that `forget` can find an id in it.
_UNESCAPED_TEXT = rt"""coalesce(try(('"' || regexp_replace(_text, '\\?"', '\\"', 'g') || '"') ->> '$'), _text)"""


def open_json(context: LoadContext, file: TextFile) -> Source | None:
    """Return None if the file is not JSON."""
    with file.open() as stream:
        start = _JSON_START.match(stream.read(1000))
    if start is None:
        return None
    if start["python"]:
        raise InputError(t"{file.name} contains Python dicts, not JSON. Write each with json.dumps, one per line.")
    if start["array"]:
        return _build_source(context, file, _build_strict_scan(context, file, "array"), is_array=True)
    if context.options.layout != "rows":
        return _open_tolerant(context, file)
    try:
        source = _build_source(context, file, _build_strict_scan(context, file, "newline_delimited"), is_array=False)
    except QueryError, UnicodeError:
        return _open_tolerant(context, file)

    def reopen(source: Source) -> Source:
        tolerant = _open_tolerant(context, file)
        return replace(
            source,
            relation=tolerant.relation,
            columns=tolerant.columns,
            line_number=tolerant.line_number,
            tolerant_fallback=None,
        )

    return replace(source, tolerant_fallback=TolerantFallback(reopen, count_lines=lambda: count_lines(file.path)))


def _build_strict_scan(context: LoadContext, file: TextFile, json_format: str) -> SqlFragment:
    path = quote_path(file.convert_to_utf8(context))
    scan = t"read_json_objects({path}, format = {json_format}, compression = 'uncompressed')"
    return t"(SELECT json::VARCHAR AS _text, CASE WHEN _text ^@ '{{' THEN _text END AS _json FROM {scan})"


def _open_tolerant(context: LoadContext, file: TextFile) -> Source:
    """Parse each line separately, so that a malformed line is one bad row."""
    lines = build_line_scan(context, file.read_blocks())
    texts = t"(SELECT CASE WHEN NOT regexp_matches(_text, {_BLANK_OR_COMMENT}) THEN _text END AS _text FROM {lines})"
    is_object = t"json_valid(_text) AND ltrim(_text, ' ' || chr(9)) ^@ '{{'"
    objects = t"(SELECT _text, if({is_object}, _text, NULL) AS _json FROM {texts})"
    return _build_source(context, file, objects, is_array=False)


def _build_source(context: LoadContext, file: TextFile, objects: SqlFragment, *, is_array: bool) -> Source:
    """`objects` is a FROM clause with each row's `_text`, and the same text as `_json` if it is an object."""
    keys = _list_top_level_keys(context, objects)
    if not keys:
        raise InputError(t"{file.name} has no line that is a complete JSON object. Save one object per line.")
    relation = _extract_columns(objects, keys)
    preview_fields = _list_fields(context, t"(FROM {objects} LIMIT {PREVIEW_ROW_COUNT})")
    array_keys = {field.path[0] for field in preview_fields if len(field.path) == 1 and field.sql_type.endswith("]")}
    preview_query = rt"SELECT coalesce(COLUMNS('^_c\d'), '') FROM {relation} LIMIT {PREVIEW_ROW_COUNT}"
    source = Source(
        name=file.name,
        description=f"{'a JSON array' if is_array else 'JSON Lines'} in {file.description}",
        relation=relation,
        columns=[key.replace("\0", " ").strip() for key in keys],
        preview_rows=context.db.fetch_rows(preview_query),
        row_noun="row" if is_array else "line",
        has_error_columns=True,
        is_json=True,
        array_columns=frozenset(index for index, key in enumerate(keys) if key in array_keys),
    )
    if not nested.select_fields(context, source, preview_fields):
        return source
    return nested.add_fields(context, source, nested.select_fields(context, source, _list_fields(context, objects)))


def _list_top_level_keys(context: LoadContext, objects: SqlFragment) -> list[str]:
    key_lists = context.db.fetch_rows(
        t"FROM (SELECT DISTINCT json_keys(_json) AS keys FROM {objects}) ORDER BY -len(keys), keys"
    )
    keys = dict.fromkeys(key for (key_list,) in key_lists for key in key_list or ())
    return list(keys)[: MAX_COLUMNS + 1]  # One key over the limit lets the caller report it.


def _extract_columns(objects: SqlFragment, keys: list[str]) -> SqlFragment:
    pointers = [nested.format_json_pointer((key,)) for key in keys]
    columns = []
    for index, pointer in enumerate(pointers):
        value = nested.extract_json_text(t"_values[{index + 1}]", t"_json", pointer)
        columns.append(t"{value} AS {get_raw_column(index)}")
    return t"""(
        SELECT {join_sql(", ", columns)}, _json, NULL::INTEGER AS _open_quote_index,
            CASE WHEN _json IS NULL AND _text IS NOT NULL THEN 'it is not one JSON object' END AS _parse_error,
            CASE WHEN _json IS NULL THEN {_UNESCAPED_TEXT} END AS _content
        FROM (SELECT *, json_extract_string(_json, {pointers}) AS _values FROM {objects})
    )"""


def _list_fields(context: LoadContext, objects: SqlFragment) -> list[nested.Field]:
    rows = context.db.fetch_rows(t"""
        FROM (SELECT DISTINCT json_structure(_json) AS structure FROM {objects} WHERE _json IS NOT NULL)
        ORDER BY -length(structure), structure LIMIT {MAX_STRUCTURES}
    """)
    try:
        return list(dict.fromkeys(field for (text,) in rows for field in nested.list_fields(json.loads(text))))
    except RecursionError:
        return []  # The top-level keys remain usable.

"""The option `layout`: expands lines that hold many events to one row per event."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from itemcf_db.database.quoting import join_sql
from itemcf_db.errors import InputError
from itemcf_db.loading.context import EVENT_KINDS, LoadContext
from itemcf_db.loading.inference.layout_hints import BOOLEAN_CELLS, find_non_id_column
from itemcf_db.loading.inference.text_lists import convert_array_literal, is_array_literal
from itemcf_db.loading.inference.value_parsers import is_present, parse_text
from itemcf_db.loading.source import Source, SqlFragment, get_raw_column
from itemcf_db.loading.sources.nested import flatten_structs
from itemcf_db.messages import Option
from itemcf_db.options.loading import get_column_option


class _Expansion(NamedTuple):
    """How a layout turns a line into events. The lists are SQL over the line's `_cells`."""

    items: SqlFragment  # A list, which is unnested to `_c1`.
    values: SqlFragment | None  # A parallel list of ratings or weights, which is unnested to `_c2`.
    is_event: SqlFragment  # A condition on `_c1` and `_c2`.
    parse_error: SqlFragment
    event_items: SqlFragment  # A list whose text contains the item id of each event.


def expand_layout(context: LoadContext, source: Source) -> Source:
    layout = context.options.layout
    if flatten_structs(context, source).is_unnested:
        if layout == "lists":
            return source  # An array of objects already yields one row per event.
        raise InputError(
            t"{source.name} has an array of objects. Omit {Option('layout')}, and pass {get_column_option('user')}."
        )
    index = find_non_id_column(context, source)
    if index is not None:
        raise InputError(
            t"{source.name}: {Option('layout', layout)} cannot read {source.get_label(index)!r}, which has values "
            t"such as {source.get_example_value(index)!r}. Omit {Option('layout')}, and pass "
            t"{get_column_option('user')} and {get_column_option('item')}."
        )
    return _expand_lines(context, source)


def _expand_lines(context: LoadContext, source: Source) -> Source:
    layout = context.options.layout
    lines = _select_lines(source)
    has_user_column = _has_user_column(source, layout)
    if layout == "matrix":
        expansion = _build_matrix_expansion(context, source, lines, has_user_column=has_user_column)
    else:
        expansion = _build_list_expansion(source, has_user_column=has_user_column)
    user = t"_cells[1]"
    if not has_user_column:
        user = t"{_compute_basket_prefix(context, lines, expansion.event_items)} || _line"
    # A malformed line keeps one row, which is reported as bad.
    columns = {
        "user_id": t"nullif({user}, '')",
        "item_id": t"unnest(if(_line_error IS NULL, {expansion.items}, ['']))",
    }
    if expansion.values is not None:
        columns["rating" if context.kind == "ratings" else "weight"] = t"unnest({expansion.values})"
    if not has_user_column and context.kind == "clicks":
        columns["basket_id"] = user
    raw_columns = join_sql(
        ", ", (t"{value} AS {get_raw_column(index)}" for index, value in enumerate(columns.values()))
    )
    relation = t"""(FROM (
        SELECT {raw_columns}, _line, _line_error AS _parse_error, NULL::INTEGER AS _open_quote_index,
            CASE WHEN _line_error IS NOT NULL THEN array_to_string(_cells, ',') END AS _content
        FROM (SELECT *, {expansion.parse_error} AS _line_error FROM {lines})
    ) WHERE if(_parse_error IS NULL, {expansion.is_event}, _c1 IS NOT NULL))"""
    return replace(
        source,
        description=f"{source.description}, as {layout}",
        relation=relation,
        columns=list(columns),
        types=None,
        preview_rows=[],
        line_number=t"_line",
        has_error_columns=True,
        has_cell_list=False,
        array_columns=frozenset(),
    )


def _select_lines(source: Source) -> SqlFragment:
    """Return a relation with each line's `_line`, `_cells` and `_parse_error`."""
    cells = t"_cells"
    if not source.has_cell_list:  # A frame or JSON, in which a cell may be a list.
        cells = t"[{join_sql(', ', (parse_text(source, index) for index in source.column_indices))}]"
    parse_error = t"_parse_error" if source.has_error_columns else t"NULL::VARCHAR"
    return t"""(
        SELECT {source.line_number} AS _line, {cells} AS _cells, {parse_error} AS _parse_error
        FROM (SELECT *, row_number() OVER () AS _row_number FROM {source.relation})
    )"""


def _has_user_column(source: Source, layout: str) -> bool:
    if layout != "matrix":
        return layout == "lists"
    first_values = {value.lower() for value in source.list_preview_values(0)}
    is_boolean_column = first_values <= BOOLEAN_CELLS and len(source.preview_rows) > 2
    return not is_boolean_column


def _build_matrix_expansion(
    context: LoadContext, source: Source, lines: SqlFragment, *, has_user_column: bool
) -> _Expansion:
    cells = t"_cells[2:]" if has_user_column else t"_cells"
    names = source.columns
    row_width = len(source.preview_rows[0]) if source.preview_rows else 0
    if has_user_column and len(names) != row_width - 1:  # R writes no name for the user column.
        names = names[1:]
    item_ids = [name or str(position) for position, name in enumerate(names, 1)]
    values = t"""[
        CASE WHEN lower(cell) IN ('true', 't') THEN '1' WHEN lower(cell) IN ('false', 'f') THEN '0' ELSE cell END
        FOR cell IN {cells}
    ]"""
    is_event = t"coalesce({is_present(get_raw_column(2))}, false)"
    # In a rating matrix without empty cells, 0 can only mean "not rated".
    empty_cells = t"FROM (SELECT unnest({values}) AS _c2 FROM {lines}) WHERE NOT {is_event}"
    if context.kind != "ratings" or not context.db.has_rows(empty_cells):
        is_event += rt" AND NOT regexp_full_match(trim(_c2), '0([.,]0*)?')"
    width_error = t"if(len({cells}) <> {len(item_ids)}, 'it is not as wide as the header', NULL)"
    return _Expansion(
        items=t"{item_ids}",
        values=values,
        is_event=is_event,
        parse_error=t"coalesce(_parse_error, {width_error})",
        event_items=t"list_where({item_ids}, list_resize([{is_event} FOR _c2 IN {values}], {len(item_ids)}, false))",
    )


def _build_list_expansion(source: Source, *, has_user_column: bool) -> _Expansion:
    cells = t"_cells[2:]" if has_user_column else t"_cells"
    item_rows = [row[1:] if has_user_column else row for row in source.preview_rows]
    item_cells = [cell.strip() for row in item_rows for cell in row if cell.strip()]
    has_array_column = any(map(source.is_array_column, source.column_indices))
    items = cells
    if item_cells and not has_array_column and all(map(is_array_literal, item_cells)):
        joined_items = convert_array_literal(t"trim(cell)", t"cell")
        items = t"flatten([string_split({joined_items}, '|') FOR cell IN {cells}])"
    elif separator := _detect_inner_separator(item_rows):
        items = t"flatten([string_split(cell, {separator}) FOR cell IN {cells} IF cell IS NOT NULL])"
    return _Expansion(
        items=items,
        values=None,
        is_event=t"cf_work.clean_text(_c1) IS NOT NULL",
        parse_error=t"_parse_error",
        event_items=cells,
    )


def _detect_inner_separator(item_rows: list[Sequence[str]]) -> str | None:
    """Return the separator of the items if each line has all of them in one cell, as in `ann,"A|B"`."""
    if any(len(row) > 1 for row in item_rows):
        return None
    cells = [row[0].strip() for row in item_rows if row]
    separators = ["|", ",", ";"]
    if all(re.search(r"\d", word) for cell in cells for word in cell.split()):  # A name may contain spaces.
        separators.append(" ")
    return next((separator for separator in separators if any(separator in cell for cell in cells)), None)


def _compute_basket_prefix(context: LoadContext, lines: SqlFragment, event_items: SqlFragment) -> str:
    """Return a prefix with a digest of the content, which keeps the basket ids of different sources distinct."""
    line_digest = t"md5_number(_line || chr(0) || array_to_string([coalesce(cell, '') FOR cell IN _cells], chr(0)))"
    [(digest, legacy_digest)] = context.db.fetch_rows(t"""
        SELECT left(md5(bit_xor({line_digest})::VARCHAR), 8), left(md5(sum(hash(_cells))::VARCHAR), 8) FROM {lines}
    """)
    is_appending = context.kind in EVENT_KINDS and not context.options.replace
    if (
        is_appending
        and digest is not None
        and _is_stored_under_prefix(context, lines, event_items, f"{legacy_digest}-")
    ):
        return f"{legacy_digest}-"
    return f"{digest}-"


def _is_stored_under_prefix(context: LoadContext, lines: SqlFragment, event_items: SqlFragment, prefix: str) -> bool:
    """Return whether the stored baskets with `prefix` came from this source, which must not be loaded twice.

    Database formats 1 and 2 derived the prefix from hash(), which collides. So each stored item must also be in the
    corresponding line of this source.
    """
    stored_events = t"(SELECT user_id, item_id FROM main.{context.kind:id} WHERE user_id ^@ {prefix})"
    if not context.db.has_rows(t"FROM {stored_events}"):
        return False
    baskets = t"(SELECT {prefix} || _line AS basket_id, array_to_string({event_items}, chr(0)) AS items FROM {lines})"
    return not context.db.has_rows(
        t"FROM {stored_events} ANTI JOIN {baskets} ON user_id = basket_id AND contains(items, item_id)"
    )

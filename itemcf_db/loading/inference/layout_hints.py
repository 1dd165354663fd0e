"""Suggests the option `layout` for a source that cannot be read as one event per row."""

import re
from string.templatelib import Template

from itemcf_db.loading.context import EVENT_KINDS, LoadContext
from itemcf_db.loading.inference.header import NUMBER
from itemcf_db.loading.inference.profiles import Profiler
from itemcf_db.loading.inference.value_parsers import MISSING_MARKERS
from itemcf_db.loading.source import Source
from itemcf_db.messages import Option

BOOLEAN_CELLS = frozenset({"0", "1", "true", "false", "t", "f"})
MAX_PROFILED_COLUMNS = 30


def suggest_layout(context: LoadContext, source: Source) -> Template:
    """Return a sentence to append to an error message, or an empty template."""
    rows = source.preview_rows
    if context.kind not in EVENT_KINDS or context.options.layout != "rows" or not rows:
        return t""
    if source.is_unnested or find_non_id_column(context, source) is not None:
        return t""
    widths = {len(row) for row in rows}
    cells = {cell.strip().lower() for row in rows[1:] or rows for cell in row[1:]}
    values = cells - BOOLEAN_CELLS - {"", *map(str.lower, MISSING_MARKERS)}
    if len(widths) == 1 and min(widths) > 2 and all(NUMBER.fullmatch(value) and len(value) < 6 for value in values):
        return t" If each row is a user and each further column an item, pass {Option('layout', 'matrix')}."
    # Many rows of equal width indicate distinct columns, which these layouts would mix.
    if len(widths) > 1 or max(widths) <= 2 or (not any(source.columns) and len(rows) < 5):
        return (
            t" For clicks, if a line is a user and their items, pass {Option('layout', 'lists')}; "
            t"if only items, {Option('layout', 'baskets')}."
        )
    return t""


def find_non_id_column(context: LoadContext, source: Source) -> int | None:
    """Return the index of a column of dates or objects, which no layout can read as ids."""
    profiler = Profiler(context, source)
    max_width = max(map(len, source.preview_rows), default=0)
    for index in range(min(max_width, len(source.columns), MAX_PROFILED_COLUMNS)):
        profile = profiler.get_profile(index)
        if source.is_struct_column(index) or profile.value_type == "object":
            return index
        has_dates = profile.value_type == "date" and all(re.search(r"(19|20)\d\d", value) for value in profile.values)
        if has_dates and index > 0:  # A date in the first column may identify a basket, such as one day's items.
            return index
    return None

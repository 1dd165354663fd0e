"""Parses delimited text that DuckDB's strict reader rejects. A stray quote stays text, and never consumes later rows.

Python normalizes whole blocks with sentinel characters, preserving line numbers. SQL then splits and checks each line.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

from itemcf_db.database.quoting import join_sql
from itemcf_db.loading.context import LoadContext
from itemcf_db.loading.inference.header import TablePreview
from itemcf_db.loading.sentinels import CELL_SEPARATOR, QUOTED_LINE_BREAK, STRAY_QUOTE
from itemcf_db.loading.source import MAX_LINE_LENGTH, Source, SqlFragment, get_raw_column
from itemcf_db.loading.sources.text import build_line_scan

UNQUOTED_SEPARATOR = "::"  # MovieLens never quotes cells, so a quote in such a file belongs to the title.
UNCLOSED_QUOTE = re.compile(f" *{STRAY_QUOTE}[^{STRAY_QUOTE}]*")
_BLANK_LINE = f"[{CELL_SEPARATOR} \t\xa0\x1a]*|```"
# Separators at the start or end of a line, or before another separator.
_ALIGNMENT_PADDING = f"{CELL_SEPARATOR}(?:(?<=\n.){CELL_SEPARATOR}*|(?=[{CELL_SEPARATOR}\n]))"


def normalize_blocks(blocks: Iterable[str], separator: str) -> Iterator[str]:
    """Unquote the cells, and replace separators, quoted line breaks and stray quotes with sentinel characters."""
    cell_starts = (re.escape(boundary + " " * padding) for boundary in (separator, "\n") for padding in range(4))
    opened_cell = '"(?:' + "|".join(f'(?<={start}")' for start in cell_starts) + ')((?:[^"]++|"")*+)'
    quoted_cell = re.compile(rf'{opened_cell}" *?(?={re.escape(separator)}|\n)')
    if separator == UNQUOTED_SEPARATOR:
        quoted_cell = re.compile("(?!)")  # Matches nothing.
    blocks = iter(blocks)
    for block in blocks:
        parts = quoted_cell.split("\n" + block) if '"' in block else ["\n" + block]
        while re.search(opened_cell + r"\Z", parts[-1][-MAX_LINE_LENGTH:]):  # A quoted cell may span blocks.
            next_block = next(blocks, "")
            if not next_block:
                break
            parts[-1:] = quoted_cell.split(parts[-1] + next_block)
        yield _join_parts(parts, separator)


def _join_parts(parts: list[str], separator: str) -> str:
    """`parts` alternates between unquoted text and the contents of quoted cells, and starts with an added line feed."""
    stray_quote = '"' if separator == UNQUOTED_SEPARATOR else STRAY_QUOTE
    parts[::2] = [part.replace(separator, CELL_SEPARATOR).replace('"', stray_quote) for part in parts[::2]]
    parts[1::2] = [cell.replace('""', '"').replace("\n", QUOTED_LINE_BREAK) or " " for cell in parts[1::2]]
    text = "".join(parts)
    if separator == " ":  # The columns may be aligned with several spaces.
        text = re.sub(_ALIGNMENT_PADDING, "", text)
    # One blank line for each line break inside a cell preserves the numbers of the later lines.
    return re.sub(f"{QUOTED_LINE_BREAK}.*", lambda match: match[0] + "\n" * match[0].count(QUOTED_LINE_BREAK), text[1:])


def open_normalized_text(
    context: LoadContext, source: Source, preview: TablePreview, blocks: Iterator[str], encoding: str
) -> Source:
    """Return `source` with a relation over the normalized `blocks`. `encoding` appears only in causes."""
    skipped_count = preview.skipped_line_count
    first_rows = next(blocks).split("\n", skipped_count)[skipped_count:]
    lines = build_line_scan(context, chain(first_rows, blocks))
    width = len(preview.columns) if context.options.layout == "rows" else 0
    return replace(
        source,
        relation=_split_lines(lines, width, encoding, has_header=preview.has_header),
        line_number=t"_row_number + {skipped_count}",
        has_error_columns=True,
        has_cell_list=True,
        tolerant_fallback=None,
    )


def _split_lines(lines: SqlFragment, width: int, encoding: str, *, has_header: bool) -> SqlFragment:
    """Return a relation with the list `_cells`, its first `width` elements as raw columns, and the error columns.

    With a `width` of 0, a line may have any number of cells.
    """
    raw_columns = join_sql(
        "", (t"nullif(_cells[{index + 1}], '') AS {get_raw_column(index)}, " for index in range(width))
    )
    encoding_cause = f"it holds a NUL byte, or bytes that are not {encoding} text; check --encoding"
    expected_width = f" where the header has {width}" if has_header else f" where the other rows have {width}"
    # The comparison accepts most lines without running the regex.
    is_nonblank = t"_text BETWEEN '!' AND '_' OR NOT regexp_full_match(_text, {_BLANK_LINE})"
    restored_text = t"""replace(replace(_text, {QUOTED_LINE_BREAK}, chr(10)), {STRAY_QUOTE}, '"')"""
    width_error = t"""CASE
        WHEN {width} = 0 OR len(_cells) = {width} THEN NULL
        WHEN len(_cells) < {width} OR trim(array_to_string(_cells[{width + 1}:], '')) <> ''
            THEN concat('it has ', len(_cells), ' field', if(len(_cells) > 1, 's', ''), {expected_width})
    END"""
    return t"""(
        SELECT {raw_columns} _cells, array_to_string(_cells, ',') AS _content, {width_error} AS _width_error,
            CASE WHEN contains(_text, chr(0)) THEN {encoding_cause} ELSE {width_error} END AS _parse_error,
            CASE WHEN contains(_text, {STRAY_QUOTE}) THEN list_position(
                [regexp_full_match(cell, {UNCLOSED_QUOTE.pattern}) FOR cell IN string_split(_text, {CELL_SEPARATOR})],
                true
            ) - 1 END AS _open_quote_index
        FROM (
            SELECT _text, CASE WHEN {is_nonblank} THEN string_split({restored_text}, {CELL_SEPARATOR}) END AS _cells
            FROM {lines}
        )
    )"""

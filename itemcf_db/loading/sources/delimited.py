"""Opens delimited text. DuckDB's strict reader scans a regular file directly, and the tolerant parser any other."""

import re
from dataclasses import replace
from typing import NamedTuple

from itemcf_db.errors import InputError
from itemcf_db.loading.context import LoadContext
from itemcf_db.loading.inference.header import TablePreview, preview_table
from itemcf_db.loading.sentinels import CELL_SEPARATOR, STRAY_QUOTE
from itemcf_db.loading.source import MAX_LINE_LENGTH, PREVIEW_ROW_COUNT, Source, TolerantFallback, get_raw_column
from itemcf_db.loading.sources.csv_scan import build_csv_scan, choose_buffer_size
from itemcf_db.loading.sources.text import TextFile, count_lines
from itemcf_db.loading.sources.tolerant_parser import (
    UNCLOSED_QUOTE,
    UNQUOTED_SEPARATOR,
    normalize_blocks,
    open_normalized_text,
)
from itemcf_db.options.loading import SEPARATOR_NAMES

_NO_SEPARATOR = CELL_SEPARATOR  # No file contains it, so it parses each line as one cell.
# How strongly a separator's presence indicates its use: titles contain commas and spaces, but seldom tabs.
_SEPARATOR_PRIORITIES = {_NO_SEPARATOR: 3, "::": 2, "\t": 2, ";": 1, ",": 1, "|": 1, " ": 0}
_EXCEL_SEPARATOR_HINT = re.compile(r'\s*"?sep=(.)"?[^\S\n]*(?=\n)', re.IGNORECASE)


class _Dialect(NamedTuple):
    """A candidate separator, and the file's first lines as it splits them."""

    separator: str
    normalized_lines: str
    preview: TablePreview


def open_delimited(context: LoadContext, file: TextFile) -> Source:
    first_lines = re.findall(rf"\A(?:\s*+.*\n?){{1,{PREVIEW_ROW_COUNT}}}", next(file.read_blocks(), ""))[0]
    requested_separator = context.options.sep
    if hint := _EXCEL_SEPARATOR_HINT.match(first_lines):
        requested_separator = requested_separator or hint[1]
        first_lines = "\n" * hint[0].count("\n") + first_lines[hint.end() :]
    if not first_lines.strip():
        raise InputError(t"{file.name} is empty. Check the export that produced it.")
    dialect = _detect_dialect(context, file.name, first_lines, requested_separator)
    preview = dialect.preview
    source = Source(
        name=file.name,
        description=f"{_describe_separator(dialect.separator)} {file.description} with {preview.format_description()}",
        columns=preview.columns,
        preview_rows=preview.rows,
        row_noun="line",
        line_number=t"_row_number + {preview.skipped_line_count}",
        is_semicolon_separated=dialect.separator == ";",
    )

    def open_tolerant(source: Source) -> Source:
        blocks = normalize_blocks(file.read_blocks(), dialect.separator)
        return open_normalized_text(context, source, preview, blocks, file.encoding)

    if not _supports_strict_reader(context, dialect, first_lines):
        return open_tolerant(source)
    try:
        path = file.convert_to_utf8(context)
    except UnicodeError:
        return open_tolerant(source)
    quote = "" if dialect.separator == UNQUOTED_SEPARATOR else '"'
    scan = build_csv_scan(
        path,
        [get_raw_column(index) for index in source.column_indices],
        delim=dialect.separator,
        quote=quote,
        escape=quote,
        header=preview.has_header,
        max_line_size=MAX_LINE_LENGTH,
        buffer_size=choose_buffer_size(first_lines),
    )
    fallback = TolerantFallback(open_tolerant, count_lines=lambda: count_lines(path) - preview.skipped_line_count)
    return replace(source, relation=scan, tolerant_fallback=fallback)


def _describe_separator(separator: str) -> str:
    if separator == _NO_SEPARATOR:
        return "one column of"
    return f"{SEPARATOR_NAMES.get(separator, repr(separator))}-separated"


def _supports_strict_reader(context: LoadContext, dialect: _Dialect, first_lines: str) -> bool:
    preview = dialect.preview
    header_line_count = 1 if preview.has_header else 0
    if context.options.layout != "rows" or len(preview.columns) <= 1 or preview.skipped_line_count != header_line_count:
        return False
    if re.search(f"[\0{STRAY_QUOTE}]", dialect.normalized_lines) or len(dialect.separator.encode()) > 4:
        return False
    padding = "  |^ | $" if dialect.separator == " " else '  "'
    return not re.search(padding, first_lines, re.MULTILINE)


def _detect_dialect(context: LoadContext, name: str, first_lines: str, requested_separator: str | None) -> _Dialect:
    if requested_separator:
        separators = [requested_separator]
    else:
        separators = [sep for sep in _SEPARATOR_PRIORITIES if sep == _NO_SEPARATOR or sep in first_lines]
    dialects = []
    for separator in separators:
        normalized_lines = "".join(normalize_blocks([first_lines], separator))
        dialects.append(_Dialect(separator, normalized_lines, preview_table(context, name, normalized_lines)))
    return max(dialects, key=lambda dialect: _score_separator(context, dialect.separator, dialect.preview))


def _score_separator(context: LoadContext, separator: str, preview: TablePreview) -> tuple[float, ...]:
    """Return a sort key, which is higher for known column names and for rows of equal width."""
    priority = _SEPARATOR_PRIORITIES.get(separator, 0)
    width = len(preview.columns)
    if context.options.layout != "rows":  # Rows may have any width, and an item's name may contain spaces.
        split_row_count = sum(len(row) > 1 for row in preview.rows)
        return (bool(split_row_count and priority), split_row_count, priority)
    if width == 1:  # A list of ids wins only if no separator splits its rows consistently.
        if separator != _NO_SEPARATOR:
            return (0, priority)
        name_bonus = preview.named_role_count if context.kind == "users" else 0
        return (0.45 + name_bonus, priority)
    well_formed_rows = [row for row in preview.rows if not any(map(UNCLOSED_QUOTE.fullmatch, row))]
    matching_row_count = sum(len(row) >= width and not "".join(row[width:]).strip() for row in well_formed_rows)
    consistency = matching_row_count / len(preview.rows) if preview.rows else 0.5
    if separator == " ":
        # Names and titles contain spaces, so in a list of users a space separates only a log with numeric ids.
        has_numeric_ids = all(row[0].isdecimal() for row in preview.rows)
        consistency *= 0.4 if context.kind == "users" and not has_numeric_ids else 0.6
    return (min(preview.named_role_count, 2) * (0.5 + consistency) / 2 + consistency, priority, width)

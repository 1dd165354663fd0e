"""Detects where the table starts among a file's first lines, and whether it has a header."""

import re
from collections.abc import Sequence
from statistics import mode
from typing import NamedTuple

from itemcf_db.errors import InputError
from itemcf_db.loading.context import LoadContext
from itemcf_db.loading.inference.column_names import STANDARD_NAMES, normalize_name
from itemcf_db.loading.report import format_count
from itemcf_db.loading.sentinels import CELL_SEPARATOR, STRAY_QUOTE
from itemcf_db.loading.source import list_nonempty_cells
from itemcf_db.messages import Option

MAX_HEADER_SEARCH_LINES = 30
NUMBER = re.compile(r"\s*[-+]?\d[\d.,]*(?:[eE][-+]?\d+)?\s*")


class _Line(NamedTuple):
    number: int
    cells: list[str]


class TablePreview(NamedTuple):
    """The header and the first rows of a text file or a sheet."""

    columns: list[str]
    rows: list[list[str]]
    has_header: bool
    preamble_line_count: int  # The non-blank lines before the table, such as a title or comments.
    skipped_line_count: int  # All lines before the first row.
    named_role_count: int  # The roles for which the header has a known name.

    def format_description(self) -> str:
        description = "a header" if self.has_header else "no header"
        if self.preamble_line_count:
            description += f", after {format_count(self.preamble_line_count, 'line')} of title"
        return description


def preview_table(context: LoadContext, source_name: str, normalized_text: str) -> TablePreview:
    """`normalized_text` is the start of a file, with the sentinel characters of `sentinels.py`."""
    all_lines = (
        _Line(number, text.split(CELL_SEPARATOR)) for number, text in enumerate(normalized_text.split("\n"), 1)
    )
    lines = [line for line in all_lines if "".join(line.cells).strip()] or [_Line(1, [""])]
    modal_width = mode(len(line.cells) for line in lines)
    header_index = None if context.options.header is False else _find_header(context, source_name, lines, modal_width)
    if header_index is None:
        return _preview_without_header(lines, modal_width)
    header = lines[header_index]
    rows = [line.cells for line in lines[header_index + 1 :]]
    columns = [" ".join(cell.replace("\0", " ").replace(STRAY_QUOTE, '"').split()) for cell in header.cells]
    while not columns[-1] and len(columns) > 1 and not list_nonempty_cells(rows, len(columns) - 1):
        columns.pop()  # The header has a trailing separator.
    return TablePreview(
        columns,
        rows,
        has_header=True,
        preamble_line_count=header_index,
        skipped_line_count=header.number,
        named_role_count=_count_named_roles(context, header.cells),
    )


def _preview_without_header(lines: Sequence[_Line], modal_width: int) -> TablePreview:
    start = next((index for index in range(len(lines)) if not _is_preamble(lines, index, modal_width)), 0)
    rows = [line.cells for line in lines[start:]]
    return TablePreview(
        [""] * mode(map(len, rows)),
        rows,
        has_header=False,
        preamble_line_count=start,
        skipped_line_count=lines[start].number - 1,
        named_role_count=0,
    )


def _is_preamble(lines: Sequence[_Line], index: int, modal_width: int) -> bool:
    """Without a header that shows where the table starts, a line is skipped only if it cannot be a row."""
    line = lines[index]
    first_cell, *other_cells = line.cells
    if len(line.cells) != modal_width and first_cell.startswith(("#", "% ", "```")):
        return True
    precedes_blank_line = index + 1 < len(lines) and lines[index + 1].number > line.number + 1
    is_one_phrase = " " in first_cell.strip() and not "".join(other_cells).strip()
    return precedes_blank_line and modal_width > 1 and is_one_phrase


def _count_named_roles(context: LoadContext, cells: list[str]) -> int:
    names = {normalize_name(cell) for cell in cells if len(cell) < 200} - {"none", ""}
    matched_names: set[str] = set()
    for role, standard_names in STANDARD_NAMES[context.kind].items():
        requested_name = normalize_name(context.options.get_column_name(role))
        if matches := names.intersection([requested_name, *standard_names]) - matched_names:
            matched_names.add(min(matches))
    return len(matched_names)


def _find_header(context: LoadContext, source_name: str, lines: Sequence[_Line], modal_width: int) -> int | None:
    """Return the header's index in `lines`, or None if there is no header."""
    options = context.options
    first_index = _find_first_table_line(lines, modal_width)
    if options.layout == "matrix":
        return first_index
    if options.layout != "rows":
        starts_with_user_name = normalize_name(lines[0].cells[0]) in STANDARD_NAMES["users"]["user"]
        return 0 if options.header or (options.layout == "lists" and starts_with_user_name) else None
    is_header_expected = bool(options.header) or any(map(options.get_column_name, STANDARD_NAMES[context.kind]))
    header_index = _find_line_with_role_names(context, lines, is_header_expected)
    if header_index is not None:
        return header_index
    # Without two known column names, only the first line of the table can be the header.
    return first_index if _starts_with_header(context, source_name, lines[first_index:], is_header_expected) else None


def _find_first_table_line(lines: Sequence[_Line], modal_width: int) -> int:
    for index, line in enumerate(lines[:MAX_HEADER_SEARCH_LINES]):
        if sum(bool(cell.strip()) for cell in line.cells) > modal_width // 2:
            return index
    return 0


def _find_line_with_role_names(context: LoadContext, lines: Sequence[_Line], is_header_expected: bool) -> int | None:
    """Return the index of the first line that names the most roles, if it names at least two."""
    role_counts = {}
    for index, line in enumerate(lines[:MAX_HEADER_SEARCH_LINES]):
        if index > 0 and any(map(NUMBER.fullmatch, line.cells)):
            continue
        if is_header_expected or not _resembles_next_rows(lines[index:]):
            role_counts[index] = _count_named_roles(context, line.cells)
    if max(role_counts.values(), default=0) < 2:
        return None
    return max(role_counts, key=role_counts.__getitem__)


def _starts_with_header(
    context: LoadContext, source_name: str, lines: Sequence[_Line], is_header_expected: bool
) -> bool:
    cells = lines[0].cells
    has_role_name = _count_named_roles(context, cells) > 0
    if context.options.header or (is_header_expected and has_role_name):
        return True
    column_numbers = [str(index) for index in range(len(cells))]  # pandas saves unnamed columns under these.
    if len(cells) > 2 and cells == ["", *column_numbers[:-1]]:
        return True
    if len(cells) > 2 and cells == column_numbers:
        raise InputError(
            t"{source_name} starts with 0, 1, 2, which may be column numbers or data. "
            t"Pass {Option('header', True)} or {Option('header', False)}."
        )
    if _resembles_next_rows(lines):
        return False
    if any(map(NUMBER.fullmatch, cells)):
        return normalize_name(cells[0]) in ("user", "userid", "customerid")  # The header of a matrix.
    return has_role_name or _differs_from_rows(cells, [line.cells for line in lines[1:]])


def _resembles_next_rows(lines: Sequence[_Line]) -> bool:
    """`A1,Book` above `A2,Lamp` is a row, although Book could name a column."""
    first_pattern, *next_patterns = (re.sub(r"\d+", "0", line.cells[0]) for line in lines[:10])
    return "0" in first_pattern and first_pattern in next_patterns


def _differs_from_rows(cells: list[str], rows: Sequence[list[str]]) -> bool:
    """Return whether `cells` are words above a column of numbers, or above two columns of codes such as u17."""
    if len(cells) <= 1:
        return False
    columns = [list_nonempty_cells(rows, index) for index, name in enumerate(cells) if name.strip()]
    has_numeric_column = any(values and all(map(NUMBER.fullmatch, values)) for values in columns)
    code_column_count = sum(len(values) > 2 and all(re.search(r"\d", value) for value in values) for values in columns)
    return has_numeric_column or (code_column_count >= 2 and not re.search(r"\d", "".join(cells)))

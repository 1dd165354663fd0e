"""Standard output: rows as a table, CSV or JSON."""

import csv
import re
import shutil
import sys
from typing import Any

lazy from rich.cells import cell_len
lazy from rich.console import Console
lazy from rich.rule import Rule
lazy from rich.table import Table as RichTable
lazy from rich.text import Text

from itemcf_db.cli.options import OutputOptions
from itemcf_db.output import spreadsheets
from itemcf_db.output.control_characters import UNSAFE_CHARACTER, escape_control_characters
from itemcf_db.output.plain_rows import Table
from itemcf_db.output.sql_values import NumberText, TemporalText, encode_json
from itemcf_db.progress import log

MAX_TABLE_ROWS = 10_000
MIN_COLUMN_WIDTH = 10
ID_COLUMN = re.compile(r".*_id|article_\d+")
ANY_FORMULA = re.compile(rf"{spreadsheets.FORMULA_PATTERN}|{spreadsheets.ACTIVE_FORMULA_PATTERN}")
QUERY_PLAN_COLUMNS = ["explain_key", "explain_value"]


def print_rows(table: Table, output: OutputOptions, *, round_floats: bool = True) -> None:
    """Print `table` in `output.format`. `round_floats` applies only to the table format."""
    if not table.columns:
        return
    if hasattr(sys.stdout, "reconfigure"):
        # CSV and JSON are always UTF-8. A table uses the terminal's encoding, with a replacement for what that lacks.
        if output.format == "table":
            sys.stdout.reconfigure(errors="replace")
        else:
            sys.stdout.reconfigure(encoding="utf-8")
    if output.format == "json":
        print("\n".join(map(_escape_json_line, table.to_json().split("\n"))))
    elif output.format == "csv":
        _print_csv(table, output.escape_ids)
    elif table.columns == QUERY_PLAN_COLUMNS:  # A query plan is a diagram of many lines, not a cell.
        for _, plan in table.rows:
            print(*map(escape_control_characters, str(plan).splitlines()), sep="\n")
    else:
        _print_table(table, round_floats)


def _escape_json_line(line: str) -> str:
    return UNSAFE_CHARACTER.sub(lambda match: f"\\u{ord(match[0]):04x}", line)


def _print_csv(table: Table, escape_ids: bool) -> None:
    is_verbatim_column = [bool(ID_COLUMN.fullmatch(name)) and not escape_ids for name in table.columns]
    is_terminal = sys.stdout.isatty()
    has_formula_ids = False

    def convert_cell(value: Any, is_verbatim: bool = False) -> Any:
        nonlocal has_formula_ids
        if isinstance(value, bool):
            return encode_json(value)
        if not isinstance(value, str) or isinstance(value, TemporalText):
            return value
        if is_verbatim:
            has_formula_ids = has_formula_ids or bool(re.match(spreadsheets.ACTIVE_FORMULA_PATTERN, value))
        elif re.match(spreadsheets.FORMULA_PATTERN, value):
            value = spreadsheets.ESCAPE_PREFIX + value
        return escape_control_characters(value) if is_terminal else value

    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(convert_cell, table.columns))
    # Most tables hold no value that `convert_cell` changes, and writing their rows directly is several times faster.
    distinct_values = {value for row in table.rows for value in row if isinstance(value, str | bool)}
    if is_terminal or any(isinstance(value, bool) or ANY_FORMULA.match(value) for value in distinct_values):
        writer.writerows(map(convert_cell, row, is_verbatim_column, strict=True) for row in table.rows)
    else:
        writer.writerows(table.rows)
    if has_formula_ids:
        spreadsheets.warn_about_unescaped_ids()


def _format_cell(value: Any, round_floats: bool) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return encode_json(value)
    if isinstance(value, float) and round_floats:
        return f"{value:.4f}" if value == 0 or 1e-3 <= abs(value) < 1e12 else f"{value:.2e}"
    return escape_control_characters(str(value))


def _pad_cell(text: str, width: int, align_right: bool) -> str:
    padding = " " * (width - cell_len(text))
    return padding + text if align_right else text + padding


def _print_table(table: Table, round_floats: bool) -> None:
    rows = table.rows[:MAX_TABLE_ROWS]
    header = [_format_cell(name, round_floats) for name in table.columns]
    body = [[_format_cell(value, round_floats) for value in row] for row in rows]
    is_numeric_column = [
        all(isinstance(row[index], int | float | NumberText | None) for row in rows) for index in range(len(header))
    ]
    widths = [max(map(cell_len, column)) for column in zip(header, *body, strict=True)]
    underline = ["-" * width for width in widths]
    lines = [
        "  ".join(map(_pad_cell, row, widths, is_numeric_column, strict=True)) for row in (header, underline, *body)
    ]
    # A pipe gets unwrapped lines. So does a terminal that is too narrow to show every column.
    terminal_width = shutil.get_terminal_size().columns
    if sys.stdout.isatty() and MIN_COLUMN_WIDTH * len(header) <= terminal_width < len(lines[1]):
        lines = _wrap_table(header, body, is_numeric_column, terminal_width)
    print("\n".join(map(str.rstrip, lines)))
    if len(table.rows) > len(rows):
        log.warning("Showing %s of %s rows. --format csv prints them all.", f"{len(rows):,}", f"{len(table.rows):,}")


def _wrap_table(header: list[str], body: list[list[str]], is_numeric_column: list[bool], width: int) -> list[str]:
    """Importing Rich's tables takes a tenth of a command's time, so only a table that is too wide uses them."""
    rich_table = RichTable(box=None, pad_edge=False)
    for name, is_numeric in zip(header, is_numeric_column, strict=True):
        rich_table.add_column(Text(name), justify="right" if is_numeric else "left", overflow="fold")
    rich_table.add_row(*(Rule(characters="-") for _ in header))
    for row in body:
        rich_table.add_row(*map(Text, row))  # Rich would read a plain string as markup.
    lines = Console(width=width, height=1).render_lines(rich_table, pad=False)
    return ["".join(segment.text for segment in line) for line in lines]

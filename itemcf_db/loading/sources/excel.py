"""Opens workbooks with calamine. Cells are converted to text, which is then parsed like a delimited file."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

lazy import python_calamine

from itemcf_db.errors import InputError, LimitError
from itemcf_db.loading.context import LoadContext
from itemcf_db.loading.inference.header import preview_table
from itemcf_db.loading.sentinels import CELL_SEPARATOR, QUOTED_LINE_BREAK
from itemcf_db.loading.source import PREVIEW_ROW_COUNT, Source
from itemcf_db.loading.sources.tolerant_parser import open_normalized_text
from itemcf_db.messages import Option

_NONEMPTY_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d+)"[^>]*(?<!/)>')
# A sheet's bounding box may have this many cells, plus a multiple of its non-empty cells.
_MAX_EMPTY_AREA = 5_000_000
_MAX_AREA_PER_CELL = 20
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, NotImplementedError, EOFError)


def open_workbook(context: LoadContext, name: str, path: Path) -> Source:
    """Open the sheet that the option `sheet` names, or else the visible sheet whose header names the most roles."""
    all_sheets = _read_sheets(name, path, context.options.sheet)
    sheets = {title: lines for title, lines in all_sheets if any(map(str.strip, lines))}
    if not sheets:
        raise InputError(t"{name} has no visible sheet with data. Check the export, or pass {Option('sheet')}.")
    previews = {
        title: preview_table(context, name, "".join(lines[:PREVIEW_ROW_COUNT])) for title, lines in sheets.items()
    }
    max_role_count = max(preview.named_role_count for preview in previews.values())
    title, *tied_titles = (title for title, preview in previews.items() if preview.named_role_count == max_role_count)
    if tied_titles:
        raise InputError(t"{name} has the sheets {', '.join(map(repr, sheets))}. Select one with {Option('sheet')}.")
    preview = previews[title]
    source = Source(
        name=name,
        description=f"sheet {title!r} with {preview.format_description()}",
        columns=preview.columns,
        preview_rows=preview.rows,
        sheet=title,
    )
    return open_normalized_text(context, source, preview, iter(["".join(sheets[title])]), encoding="valid")


def _read_sheets(name: str, path: Path, requested_title: str | None) -> Iterator[tuple[str, list[str]]]:
    """Yield the title and the normalized lines of the requested sheet, or of every visible sheet."""
    try:
        workbook_class = python_calamine.CalamineWorkbook  # This triggers the import of the optional dependency.
    except ImportError:
        raise InputError(t"If {name} is a workbook, run: pip install '.[xlsx]'. If a zip file, unpack it.") from None
    try:
        with path.open("rb") as file, workbook_class.from_filelike(file) as workbook:
            if requested_title is not None and requested_title not in workbook.sheet_names:
                choices = ", ".join(map(repr, workbook.sheet_names))
                raise InputError(t"{name} has no sheet {requested_title!r}. Set {Option('sheet')} to one of {choices}.")
            if zipfile.is_zipfile(path):
                _validate_sheet_areas(name, zipfile.Path(path, "xl/worksheets/"))
            visible = python_calamine.SheetVisibleEnum.Visible
            visible_titles = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == visible]
            for title in visible_titles if requested_title is None else [requested_title]:
                sheet = workbook.get_sheet_by_name(title, load_merged_cells=False)
                rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
                yield title, [CELL_SEPARATOR.join(map(_format_cell, row)) + "\n" for row in rows]
    except (python_calamine.CalamineError, *_ZIP_ERRORS) as error:
        raise InputError(t"Cannot read {name} as a workbook: {error}. If it is a zip file, unpack it.") from error


def _validate_sheet_areas(name: str, sheets_directory: zipfile.Path) -> None:
    """calamine allocates a sheet's whole bounding box, so one distant cell can cost gigabytes."""
    for sheet in filter(zipfile.Path.is_file, sheets_directory.iterdir()):
        cell_count = 0
        last_column = b""
        last_row = 0
        for match in _NONEMPTY_CELL.finditer(sheet.read_bytes()):
            cell_count += 1
            last_column = max(last_column, match[1].rjust(3))  # The padding sorts Z before AA.
            last_row = int(match[2])
        letters = last_column.strip().decode()
        if last_row * _parse_column_number(letters) > _MAX_EMPTY_AREA + _MAX_AREA_PER_CELL * cell_count:
            raise LimitError(
                t"{name} has only {cell_count:,} cells in A1:{letters}{last_row}. Delete the cells outside the table."
            )


def _parse_column_number(letters: str) -> int:
    """Return 1 for A, and 27 for AA."""
    number = 0
    for letter in letters:
        number = 26 * number + ord(letter) - ord("A") + 1
    return number


def _format_cell(value: object) -> str:
    if isinstance(value, float):
        # A sheet keeps 15 digits, so a longer id is already rounded. The exponent makes the id parser reject it.
        return f"{value:.15E}" if abs(value) >= 1e15 else repr(value).removesuffix(".0")
    text = str(getattr(value, "value", value))  # An error, such as #DIV/0!, has its text in `value`.
    return text.replace("\r\n", QUOTED_LINE_BREAK).replace("\r", QUOTED_LINE_BREAK).replace("\n", QUOTED_LINE_BREAK)

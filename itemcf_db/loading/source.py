"""A source that SQL can read: the common form of files, frames and queries."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from glob import escape
from pathlib import Path
from string.templatelib import Template

from itemcf_db.database.quoting import Sql, quote_literal

type SqlFragment = Template | Sql  # A template inserts either as SQL, whereas it would quote a plain `str`.

MAX_LINE_LENGTH = 1_000_000
MAX_COLUMNS = 2_000
PREVIEW_ROW_COUNT = 300


@dataclass(frozen=True)
class TolerantFallback:
    """The alternative for a source that DuckDB's strict reader scans.

    `reopen` returns the same source on the tolerant parser. `count_lines` returns the number of lines after the header:
    if that equals the row count, the strict reader's row numbers are valid line numbers.
    """

    reopen: Callable[[Source], Source]
    count_lines: Callable[[], int]


@dataclass(frozen=True, kw_only=True)
class Source:
    """`relation` is a FROM clause. `get_raw_column` names its columns, so no name from a file reaches the SQL."""

    name: str
    description: str  # For the report, such as "Parquet" or "comma-separated utf-8 text".
    relation: SqlFragment = Sql("")
    columns: Sequence[str]  # A column without a name has "".
    types: Sequence[str] | None = None  # None if every cell is text that a person may have typed.
    preview_rows: Sequence[Sequence[str]]  # The first PREVIEW_ROW_COUNT rows, as text.

    row_noun: str = "row"  # What messages call a row: "row" or "line".
    line_number: SqlFragment = Sql("_row_number")  # For messages. `_row_number` counts the relation's rows from 1.
    has_error_columns: bool = False  # Whether `relation` has `_parse_error`, `_open_quote_index` and `_content`.
    has_cell_list: bool = False  # Whether `relation` has the list `_cells`, and `_width_error`.
    tolerant_fallback: TolerantFallback | None = None

    is_database: bool = False  # Whether the rows are from SQLite or PostgreSQL.
    is_json: bool = False  # If so, `relation` has each row's object as `_json`.
    is_unnested: bool = False  # Whether each row is an element of an array of objects.
    array_columns: frozenset[int] = frozenset()  # Indices of the nested arrays whose elements are joined by `|`.
    is_semicolon_separated: bool = False  # This indicates a locale in which 1.234 may mean 1234.
    sheet: str = ""
    sample_value: str = ""  # One decoded non-ASCII value of a text file.

    path: Path | None = None
    file_signature: str | None = None  # Equal for an unchanged file, even after a rename.
    first_bytes: bytes = b""  # Equal for a copy, and for a log that was appended to.

    @property
    def column_indices(self) -> range:
        return range(len(self.columns))

    @property
    def labels(self) -> list[str]:
        return [self.get_label(index) for index in self.column_indices]

    def get_label(self, index: int) -> str:
        return self.columns[index] or f"column{index + 1}"

    def get_type(self, index: int) -> str:
        return "VARCHAR" if self.types is None else self.types[index]

    def is_array_column(self, index: int) -> bool:
        return self.get_type(index).endswith("]") or index in self.array_columns

    def is_struct_column(self, index: int) -> bool:
        return self.get_type(index).startswith(("STRUCT", "MAP"))

    def list_preview_values(self, index: int) -> list[str]:
        return list_nonempty_cells(self.preview_rows, index)

    def get_example_value(self, index: int) -> str:
        """Return the start of the column's first value, for an error message."""
        values = self.list_preview_values(index)
        return values[0][:40] if values else ""


def list_nonempty_cells(rows: Sequence[Sequence[str]], index: int) -> list[str]:
    cells = (row[index].strip() for row in rows if index < len(row))
    return [cell for cell in cells if cell]


def get_raw_column(index: int) -> Sql:
    """Return the name that column `index` has in `Source.relation`."""
    return Sql(f"_c{index}")


def quote_path(path: Path) -> Sql:
    """DuckDB treats every path as a glob, and would read d1.csv for an unescaped d[1].csv."""
    return quote_literal(escape(str(path)))

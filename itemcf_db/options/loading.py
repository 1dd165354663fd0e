"""The options of a load. The CLI derives its flags from these fields."""

import io
from dataclasses import dataclass
from typing import Any

from itemcf_db.messages import Option
from itemcf_db.options.base import OptionGroup, option
from itemcf_db.options.parsers import make_choice_parser, parse_bool, parse_text

SEPARATOR_NAMES = {",": "comma", ";": "semicolon", "\t": "tab", "|": "pipe", " ": "space"}
TIME_UNITS = ("s", "ms", "us", "ns", "excel")


@dataclass(frozen=True)
class Query:
    """A SELECT to load from. It runs on the database's own connection."""

    sql: str


def _parse_separator(text: str) -> str:
    separators_by_name = {name: separator for separator, name in SEPARATOR_NAMES.items()}
    separators_by_name["\\t"] = "\t"  # A literal tab is hard to type in a shell.
    separator = separators_by_name.get(text, text)
    if not 0 < len(separator) <= 4 or set(separator.encode()) & set(b'"\r\n\0'):
        raise ValueError("expected 1 to 4 characters, without a quote or a line break")
    return separator


def _parse_encoding(text: str) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(), text).encoding
    except LookupError:
        raise ValueError("expected a text encoding, such as utf-8 or cp1252") from None


def _parse_time_format(text: str) -> str:
    if text not in ("dmy", "mdy", *TIME_UNITS) and "%" not in text:
        raise ValueError(f"expected a pattern such as '%d/%m/%Y %H:%M', dmy, mdy, or one of {', '.join(TIME_UNITS)}")
    return text


def _parse_column(name_or_position: str | int) -> str | int:
    return name_or_position if isinstance(name_or_position, str) else int(name_or_position)


def _declare_column_option(content: str, *, is_required: bool = False) -> Any:
    suffix = "" if is_required else ", or none"
    return option(None, _parse_column, f"Column of {content}: a name or a position from 1{suffix}.")


@dataclass(frozen=True, kw_only=True)
class LoadOptions(OptionGroup):
    """An option that is None is inferred from the source."""

    table: str | None = option(None, parse_text, "The table or view to read from SQLite or PostgreSQL.", metavar="NAME")
    query: str | None = option(
        None, parse_text, "Load the rows of a SELECT. It runs in a SQLite or PostgreSQL source, if any.", metavar="SQL"
    )
    replace: bool = option(False, parse_bool, "Empty the table first.")
    where: str | None = option(None, parse_text, "Load only the rows that pass this SQL test on the file's columns.")
    skip_bad_rows: bool = option(False, parse_bool, "Keep unreadable rows in the table bad_rows, and load the rest.")
    layout: str = option(
        "rows",
        make_choice_parser("rows", "lists", "baskets", "matrix"),
        "What a line is: an event; a user and then their items; only items; or a row of a user-by-item table.",
    )
    sep: str | None = option(None, _parse_separator, "Field separator, such as ';', '::' or tab.")
    encoding: str | None = option(None, _parse_encoding, "Text encoding, such as utf-8 or cp1251.")
    header: bool | None = option(None, parse_bool, "Whether the first row names the columns.")
    sheet: str | None = option(None, parse_text, "Name of the workbook's sheet to read.")
    decimal: str | None = option(None, make_choice_parser(".", ","), "Decimal mark: '.' or ','.")
    time_format: str | None = option(
        None, _parse_time_format, "A pattern such as '%d/%m/%Y %H:%M'; dmy or mdy; or a unit: s, ms, us, ns, excel."
    )
    user_col: str | int | None = _declare_column_option("user ids", is_required=True)
    item_col: str | int | None = _declare_column_option("item ids", is_required=True)
    rating_col: str | int | None = _declare_column_option("ratings", is_required=True)
    time_col: str | int | None = _declare_column_option("times")
    event_col: str | int | None = _declare_column_option("event names")
    weight_col: str | int | None = _declare_column_option("click weights")
    basket_col: str | int | None = _declare_column_option("the ids of orders, baskets or visits")
    revenue_col: str | int | None = _declare_column_option("each click's revenue, which is never detected")
    experiment_col: str | int | None = _declare_column_option("the experiment of each impression")
    variant_col: str | int | None = _declare_column_option("the variant of each impression")
    title_col: str | int | None = _declare_column_option("titles")
    category_col: str | int | None = _declare_column_option("categories")

    def get_column(self, role: str) -> str | int | None:
        """Return the value of the option `<role>_col`."""
        column: str | int | None = getattr(self, f"{role}_col")
        return column

    def get_column_name(self, role: str) -> str:
        """Return the value of `<role>_col` if it is a column name, and "" if it is a position, "none" or unset."""
        column = self.get_column(role)
        if isinstance(column, str) and column != "none" and not column.isdecimal():
            return column
        return ""


def get_column_option(role: str, value: object = None) -> Option:
    """Return a reference to the option `<role>_col`, for an error message."""
    return Option(f"{role}_col", value)

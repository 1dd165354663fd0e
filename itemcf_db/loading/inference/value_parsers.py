"""Builds the SQL that parses a column as text or as a number, and the parts that every parser shares."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from itemcf_db.loading.context import LoadContext
from itemcf_db.loading.source import Source, SqlFragment, get_raw_column

SAMPLE_ROW_COUNT = 2_000
MISSING_ID_MARKERS = ("\\N", "(not set)")  # MySQL and Google Analytics write these. They are never ids.
MISSING_MARKERS = (
    *("NULL", "null", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "None", "<NA>", "NaT", "undefined"),
    *MISSING_ID_MARKERS,
)
FLOAT_TYPES = ("FLOAT", "DOUBLE")
INTEGER_TYPE = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER")
OBJECT_PREFIX = r"""\[?\{\s*u?["']"""  # The start of a JSON object or a Python dict, or of a list of them.

# Numbers whose decimal separator is unambiguous. 1,234 and 1.234 match neither pattern.
_POINT_DECIMAL = re.compile(r"[-+]?((0?|\d{4,})\.\d+|\d+\.(\d\d?|\d{4,})|[\d,]+,\d+\.\d*|\d+(,\d{3}){2,})")
_COMMA_DECIMAL = re.compile(r"[-+]?((0?|\d{4,}),\d+|\d+,(\d\d?|\d{4,})|[\d.]+\.\d+,\d*|\d+(\.\d{3}){2,})")
_AMBIGUOUS_NUMBER = r"[-+]?\d+[.,]\d{3}"


class ValueCheck(NamedTuple):
    """A SQL `condition` that makes a value bad. It may refer to the parsed value by its stored column name.

    `cause` follows the column's label and the value in `bad_rows`, and so is plain text.
    """

    condition: SqlFragment
    cause: str


class ColumnParser(NamedTuple):
    value: SqlFragment  # Parses the raw column.
    checks: tuple[ValueCheck, ...] = ()
    remark: str = ""  # For the report.
    fast_value: SqlFragment | None = None  # A cheaper `value`. It is NULL if the cell needs `value` or fails a check.


def is_numeric_type(sql_type: str) -> bool:
    return bool(INTEGER_TYPE.fullmatch(sql_type)) or sql_type.startswith((*FLOAT_TYPES, "DECIMAL"))


def cast_to_text(source: Source, index: int) -> SqlFragment:
    column = get_raw_column(index)
    sql_type = source.get_type(index)
    if sql_type == "BLOB":  # Older Parquet writers do not annotate their strings as text.
        return t"coalesce(try(decode({column})), {column}::VARCHAR)"
    if sql_type.endswith("]"):
        return t"array_to_string({column}, '|')"
    return column if sql_type == "VARCHAR" else t"{column}::VARCHAR"


def parse_text(source: Source, index: int) -> SqlFragment:
    """Return SQL for the column as trimmed text with LF line breaks, or NULL if it is empty."""
    if source.get_type(index) in FLOAT_TYPES:
        return t"cf_work.float_text({get_raw_column(index)})"
    return t"cf_work.clean_text(replace({cast_to_text(source, index)}, chr(13) || chr(10), chr(10)))"


def build_alternation(values: Iterable[str]) -> str:
    return "|".join(map(re.escape, values))


def is_one_of(text: SqlFragment, values: Iterable[str]) -> SqlFragment:
    """Use a regex, because DuckDB turns a long IN list into a join, which does not preserve the row order."""
    return t"regexp_full_match({text}, {build_alternation(values)})"


def is_present(text: SqlFragment) -> SqlFragment:
    """Return SQL that is false for one of MISSING_MARKERS, and NULL for an empty cell."""
    cleaned_text = t"cf_work.clean_text({text})"
    return t"NOT {is_one_of(cleaned_text, MISSING_MARKERS)}"


def exclude_parse_errors(source: Source) -> SqlFragment:
    """Return a suffix for a WHERE clause."""
    return t" AND _parse_error IS NULL" if source.has_error_columns else t""


def fetch_sample(context: LoadContext, source: Source, index: int) -> list[str]:
    """Return the column's first non-empty values, without repetitions of the header."""
    rows = context.db.fetch_rows(t"""
        SELECT {cast_to_text(source, index)} FROM {source.relation}
        WHERE {get_raw_column(index)} IS NOT NULL{exclude_parse_errors(source)} LIMIT {SAMPLE_ROW_COUNT}
    """)
    values = (cell.strip() for (cell,) in rows if cell)
    return [value for value in values if value and value != source.columns[index]]


def infer_decimal_separator(context: LoadContext, source: Source, values: list[str]) -> str:
    """Return "." or "," if `values` determine it. Otherwise return "?" if 1.234 is ambiguous, and "" if it is not."""
    if context.options.decimal:
        return context.options.decimal
    numbers = [re.sub(r"[\s']", "", value) for value in set(values)]
    has_point = any(map(_POINT_DECIMAL.fullmatch, numbers))
    has_comma = any(map(_COMMA_DECIMAL.fullmatch, numbers))
    if has_point != has_comma:
        return "." if has_point else ","
    return "?" if source.is_semicolon_separated or has_comma else ""


def build_number_parser(context: LoadContext, source: Source, index: int, stored_column: SqlFragment) -> ColumnParser:
    """The parsed value is NULL if the number is missing."""
    column = get_raw_column(index)
    sql_type = source.get_type(index)
    finite_check = ValueCheck(t"isinf({stored_column})", "is not a finite number")
    if sql_type in FLOAT_TYPES:
        # The cast through text keeps a FLOAT 4.1 from becoming 4.099999904.
        number = t"{column}::VARCHAR::DOUBLE" if sql_type == "FLOAT" else column
        return ColumnParser(t"nullif({number}, 'nan'::DOUBLE)", (finite_check,))
    if is_numeric_type(sql_type) or sql_type == "BOOLEAN":
        return ColumnParser(t"{column}::DOUBLE")
    text = cast_to_text(source, index)
    separator = infer_decimal_separator(context, source, fetch_sample(context, source, index))
    ambiguity_check = ValueCheck(
        t"CASE WHEN {stored_column} IS NULL THEN regexp_full_match(trim({text}), {_AMBIGUOUS_NUMBER}) END",
        "may have a decimal mark or a thousands mark; give --decimal '.' or --decimal ','",
    )
    syntax_check = ValueCheck(t"CASE WHEN {stored_column} IS NULL THEN {is_present(text)} END", "is not a number")
    return ColumnParser(
        t"nullif(cf_work.parsed_number({text}, {separator}), 'nan'::DOUBLE)",
        checks=(ambiguity_check, syntax_check, finite_check),
        remark="with decimal commas" if separator == "," else "",
    )

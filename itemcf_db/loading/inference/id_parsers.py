"""Builds the SQL that parses a column as user, item or basket ids, and the checks for corrupted ids."""

import re

from itemcf_db.database.quoting import join_sql, quote_literal
from itemcf_db.errors import InputError
from itemcf_db.loading.context import LoadContext
from itemcf_db.loading.inference.value_parsers import (
    INTEGER_TYPE,
    MISSING_ID_MARKERS,
    MISSING_MARKERS,
    OBJECT_PREFIX,
    ColumnParser,
    ValueCheck,
    build_alternation,
    cast_to_text,
    fetch_sample,
    is_numeric_type,
    is_one_of,
    is_present,
)
from itemcf_db.loading.source import Source, SqlFragment, get_raw_column

_SPREADSHEET_ERRORS = ("#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!")
_TOTAL_LABELS = ("total", "totals", "grand total", "sum", "total:")
_EXACT_INTEGER_LIMITS = frozendict(FLOAT=2**24, DOUBLE=2**53)
_NUMERIC_ID = re.compile(r"-?\d[\d.]*([eE]\+\d\d)?")
_INTEGRAL_FLOAT = re.compile(r"-?(0|[1-9]\d*)\.0")
_GROUPED_DIGITS = re.compile(r"[1-9]\d{0,2}([,.\s]\d{3})+")


def build_id_parser(context: LoadContext, source: Source, index: int, stored_column: SqlFragment) -> ColumnParser:
    _validate_scalar_column(source, index)
    if source.types is None:
        return _build_text_id_parser(source, index, stored_column, fetch_sample(context, source, index))
    column = get_raw_column(index)
    sql_type = source.get_type(index)
    if INTEGER_TYPE.fullmatch(sql_type):
        return ColumnParser(t"{column}::VARCHAR")
    if sql_type in _EXACT_INTEGER_LIMITS:
        precision_check = ValueCheck(
            t"{stored_column} IS NOT NULL AND abs({column}) >= {_EXACT_INTEGER_LIMITS[sql_type]}",
            "is a float too large to be exact; give ids as integers or text",
        )
        return ColumnParser(t"cf_work.float_text({column})", (precision_check,))
    if sql_type.startswith("DECIMAL"):
        return ColumnParser(rt"regexp_replace({column}::VARCHAR, '\.0+$', '')")
    text = cast_to_text(source, index)
    return ColumnParser(t"CASE WHEN {text} NOT IN ('', '(not set)') THEN {text} END")


def build_basket_parser(context: LoadContext, source: Source, index: int, stored_column: SqlFragment) -> ColumnParser:
    """A marker such as NA is never a basket id, since it would pair all the items that have no basket."""
    parser = build_id_parser(context, source, index, stored_column)
    if is_numeric_type(source.get_type(index)):
        return parser
    return ColumnParser(t"CASE WHEN {is_present(cast_to_text(source, index))} THEN {parser.value} END", parser.checks)


def _validate_scalar_column(source: Source, index: int) -> None:
    label = source.get_label(index)
    if source.is_struct_column(index) or _has_objects(source, index):
        paths = [name for name in source.columns if name.startswith(f"{label}.")]
        remedy = f"Select one of its fields, such as {paths[0]!r}" if paths else "Move the id to a separate column"
        raise InputError(t"{source.name}: column {label!r} contains objects, which are not ids. {remedy}.")
    if source.is_array_column(index) or _has_array_literals(source, index):
        raise InputError(t"{source.name}: column {label!r} has several values per row. Expected one id per row.")


def _has_objects(source: Source, index: int) -> bool:
    """In a text source, a minority of objects are reported as bad rows instead."""
    values = source.list_preview_values(index)
    object_count = sum(bool(re.match(OBJECT_PREFIX, value)) for value in values if value[0] in "[{")
    return object_count > (len(values) / 2 if source.types is None else 0)


def _has_array_literals(source: Source, index: int) -> bool:
    values = source.list_preview_values(index)
    return all(value[0] + value[-1] in ("[]", "{}") for value in values) and any("," in value for value in values)


def _build_text_id_parser(source: Source, index: int, stored_column: SqlFragment, sample: list[str]) -> ColumnParser:
    """Among numeric ids, NULL or Total is not an id. Among words it may be one, and keeps its spelling."""
    column = get_raw_column(index)
    markers = MISSING_MARKERS + _SPREADSHEET_ERRORS
    ids = [value for value in sample if value not in markers and value.lower() not in _TOTAL_LABELS]
    if ids and all(map(_NUMERIC_ID.fullmatch, ids)):
        parser = _build_numeric_id_parser(column, ids)
        # Digits sort before ":", so the comparison skips the regex for ordinary ids.
        is_total = t"CASE WHEN {stored_column} > ':' THEN {is_one_of(t'lower({stored_column})', _TOTAL_LABELS)} END"
    else:
        parser = _build_word_id_parser(column, ids, sample, is_user=stored_column == "user_id")
        has_empty_cell = join_sql(" OR ", (t"{cell} IS NULL" for cell in map(get_raw_column, source.column_indices)))
        is_total_label = is_one_of(stored_column, ("Total", "TOTAL", "Grand Total"))
        is_total = t"CASE WHEN {has_empty_cell} THEN {is_total_label} END"
    remark = parser.remark
    if grouped_id := next(filter(_GROUPED_DIGITS.fullmatch, ids), None):
        remark = f"where {grouped_id} keeps its thousands separator, and is not {re.sub('[^0-9]', '', grouped_id)}"
    fast_value = None
    if sample and all(value.isascii() and value.isdigit() for value in sample):
        fast_value = t"CASE WHEN {column} <> '' AND NOT {column} GLOB '*[!0-9]*' THEN {column} END"
    return ColumnParser(parser.value, _list_text_id_checks(stored_column, is_total), remark, fast_value)


def _build_numeric_id_parser(column: SqlFragment, ids: list[str]) -> ColumnParser:
    if all(map(_INTEGRAL_FLOAT.fullmatch, ids)):  # pandas saves an integer column with missing values as floats.
        integer = rt"regexp_replace(cf_work.clean_text({column}), '^(-?\d+)\.0$', '\1')"
        return ColumnParser(t"CASE WHEN {is_present(column)} THEN {integer} END", remark="without its .0")
    remark = "where 1.0 and 1 are two ids" if any(map(_INTEGRAL_FLOAT.fullmatch, ids)) else ""
    return ColumnParser(t"cf_work.numeric_id({column}, {build_alternation(MISSING_MARKERS)})", remark=remark)


def _build_word_id_parser(column: SqlFragment, ids: list[str], sample: list[str], *, is_user: bool) -> ColumnParser:
    text = t"cf_work.clean_text({column})"
    markers = [value for value in sample if value in MISSING_MARKERS and value not in MISSING_ID_MARKERS]
    # A marker is not a user id among codes such as u17, or if a fifth of the rows have it.
    are_codes = all(re.search(r"\d", value) for value in ids)
    if is_user and markers and (are_codes or len(markers) > 3 + len(sample) / 5):
        return ColumnParser(t"CASE WHEN {is_present(column)} THEN {text} END")
    missing_ids = join_sql(", ", map(quote_literal, MISSING_ID_MARKERS))
    remark = f"where {min(markers)} is an id like any other" if markers else ""
    return ColumnParser(t"CASE WHEN {text} NOT IN ({missing_ids}) THEN {text} END", remark=remark)


def _list_text_id_checks(value: SqlFragment, is_total: SqlFragment) -> tuple[ValueCheck, ...]:
    """A cheap test guards each regex, since the checks run on every row."""
    is_object = t"regexp_matches({value}, {'^' + OBJECT_PREFIX})"
    is_rounded = rt"regexp_full_match({value}, '\d(\.\d+)?[eE]\+\d\d')"
    is_spreadsheet_error = is_one_of(value, _SPREADSHEET_ERRORS)
    return (
        ValueCheck(t"CASE WHEN {value} ^@ '{{' OR {value} ^@ '[' THEN {is_object} END", "is an object, not an id"),
        ValueCheck(
            t"CASE WHEN contains({value}, '+') THEN {is_rounded} END",
            "was rounded, as spreadsheets do to long ids; export the column again as text",
        ),
        ValueCheck(is_total, "marks a row of totals"),
        ValueCheck(t"CASE WHEN {value} ^@ '#' THEN {is_spreadsheet_error} END", "is a spreadsheet's error"),
        ValueCheck(t"contains({value}, chr(0))", "holds a NUL byte, as a damaged file does"),
    )

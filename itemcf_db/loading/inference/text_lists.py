"""Lists that are serialized as text, such as `a, b`, `{a,b}` and `["a", "b"]`, converted to `a|b`."""

import re

from itemcf_db.loading.context import LoadContext
from itemcf_db.loading.inference.column_names import normalize_name
from itemcf_db.loading.inference.value_parsers import MISSING_MARKERS, ColumnParser, fetch_sample, parse_text
from itemcf_db.loading.source import Source, SqlFragment

_DOUBLE_QUOTED = r'"(?:[^"\\]|\\.)*"'
_SINGLE_QUOTED = r"'(?:[^'\\]|\\.)*'"
_UNQUOTED = r"""[^\s,"{}\[\]][^,"{}\[\]]*"""
_ELEMENT = f"(?:{_DOUBLE_QUOTED}|{_UNQUOTED})"
# A PostgreSQL array, or a JSON or Python list. Objects do not match.
_ARRAY_LITERAL = rf"\{{(?:{_ELEMENT}(?:, ?{_ELEMENT})*)?\}}|\[(?:[^{{].*)?\]"
_OBJECT = re.compile(r"""\[?\{\s*u?["'][^"']*["']\s*:""")
_ENUMERATION_IN_NAME = re.compile(r"(&|\band\b)[^,;]*$")  # Food, Beverages & Tobacco
_PYTHON_STRING = f"u?{_SINGLE_QUOTED}"
_PYTHON_ELEMENT = f"{_PYTHON_STRING}|{_ELEMENT}"
_PYTHON_SET = rf"\{{{_SINGLE_QUOTED}(, .*)?\}}"


def convert_array_literal(text: SqlFragment, default: SqlFragment) -> SqlFragment:
    """Return SQL that joins the elements of `text` with `|` if it is an array literal, and is `default` otherwise."""
    elements = t"""CASE WHEN {text} ^@ '[' OR regexp_full_match({text}, {_PYTHON_SET})
        THEN regexp_extract_all({text}, {_PYTHON_ELEMENT}) ELSE regexp_extract_all({text}, {_ELEMENT}) END"""
    unquoted = rt"""CASE WHEN element ^@ '"' THEN coalesce(try(element ->> '$'), element[2:-2])
        WHEN regexp_full_match(element, {_PYTHON_STRING})
            THEN regexp_replace(regexp_replace(element, '^u?.|.$', '', 'g'), '\\([''\\])', '\1', 'g')
        WHEN trim(element) NOT IN ('NULL', 'null', 'None') THEN trim(element) END"""
    is_array = t"regexp_full_match({text}, {_ARRAY_LITERAL})"
    is_object = t"regexp_matches({text}, {'^' + _OBJECT.pattern})"
    return t"CASE WHEN {is_array} AND NOT {is_object} THEN {_join_elements(elements, unquoted)} ELSE {default} END"


def is_array_literal(value: str) -> bool:
    return bool(re.fullmatch(_ARRAY_LITERAL, value)) and not _OBJECT.match(value)


def build_category_parser(context: LoadContext, source: Source, index: int) -> ColumnParser:
    text = parse_text(source, index)
    values = _sample_text(context, source, index)
    array_literals = set(filter(is_array_literal, values))
    is_plural_name = normalize_name(source.columns[index]).endswith("s")
    parser = ColumnParser(text)
    if separator := _detect_separator(values - array_literals, is_plural_name):
        # A separator inside parentheses is part of the category's name.
        element_pattern = rf"(?:\([^()]*\)|[^{separator}])+"
        categories = _join_elements(t"regexp_extract_all({text}, {element_pattern})", t"trim(element)")
        parser = ColumnParser(categories, remark=f"split at {separator!r}")
    if array_literals:
        return ColumnParser(convert_array_literal(text, parser.value), remark="as lists")
    return parser


def convert_attribute_text(context: LoadContext, source: Source, index: int) -> SqlFragment:
    """Return SQL for an attribute as text. Only array literals are converted, since free text has commas too."""
    text = parse_text(source, index)
    if not any(value.startswith(("[", "{")) for value in source.list_preview_values(index)):
        return text
    values = _sample_text(context, source, index)
    is_list = all(map(is_array_literal, values)) and any(re.search(r"""[,"']|^..$""", value) for value in values)
    return convert_array_literal(text, text) if is_list else text


def _join_elements(elements: SqlFragment, transform: SqlFragment) -> SqlFragment:
    """Return SQL that applies `transform` to each `element` of a list, and joins the non-empty results."""
    return t"nullif(array_to_string(list_transform({elements}, lambda element: nullif({transform}, '')), '|'), '')"


def _sample_text(context: LoadContext, source: Source, index: int) -> set[str]:
    if source.is_array_column(index) or not source.get_type(index).startswith(("VARCHAR", "BLOB", "ENUM")):
        return set()
    return set(fetch_sample(context, source, index)) - set(MISSING_MARKERS)


def _detect_separator(values: set[str], is_plural_name: bool) -> str | None:
    if any("|" in value or _OBJECT.match(value) for value in values):
        return None
    for separator in ";,":
        lists = [value for value in values if re.search(rf"{separator}(?!\d{{3}}\b)(?![^(]*\))", value)]
        list_count = sum(not _ENUMERATION_IN_NAME.search(value) for value in lists)
        if list_count and (is_plural_name or 2 * list_count > len(lists)):
            return separator
    return None

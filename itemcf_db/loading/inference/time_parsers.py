"""Builds the SQL that parses a column as UTC timestamps."""

import re

from itemcf_db.errors import InputError, OptionError, QueryError
from itemcf_db.loading.context import LoadContext
from itemcf_db.loading.inference.value_parsers import (
    FLOAT_TYPES,
    MISSING_MARKERS,
    ColumnParser,
    ValueCheck,
    cast_to_text,
    fetch_sample,
    infer_decimal_separator,
    is_numeric_type,
    is_present,
)
from itemcf_db.loading.source import Source, SqlFragment, get_raw_column
from itemcf_db.messages import Option
from itemcf_db.options.loading import TIME_UNITS

_MICROSECONDS_PER_UNIT = frozendict(s=1e6, ms=1e3, us=1.0, ns=1e-3)
_SECONDS_PER_DAY = 86_400
_UNIX_EPOCH_SERIAL_DAY = 25_569  # 1970-01-01, as a spreadsheet counts days.
_SERIAL_DAY = re.compile(r"[34]\d{4}([.,]\d+)?")  # 1982 to 2036.
_EPOCH = re.compile(r"[-+]?(\d+([.,]\d+)?([eE][-+]?\d+)?|\d{1,3}([,. \xa0\u202f]\d{3}){2,}([.,]\d+)?)")
_DAY_AND_MONTH = r"^\D*(\d\d?)[-/. ]+(\d\d?)[-/. ]+\d\d"
_COMPACT_DATE = r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
_COMPACT_FORMATS = {
    "%Y%m%d": _COMPACT_DATE,
    "%Y%m%d%H%M": _COMPACT_DATE + r"[0-2]\d[0-5]\d",
    "%Y%m%d%H%M%S": _COMPACT_DATE + r"\d{6}",
}
_ZONE_ABBREVIATION = r":\d\d[.,\d]* ?(?:[AP]M )?([A-Z]{3,4})\b"
_TWELVE_HOUR_FORMATS = ("%I:%M %p", "%I:%M:%S %p", "%I:%M%p", "%I:%M:%S%p")
_DATE_ORDER_REMARKS = frozendict(dmy="with the day first", mdy="with the month first")


def build_time_parser(context: LoadContext, source: Source, index: int, stored_column: SqlFragment) -> ColumnParser:
    column = get_raw_column(index)
    sql_type = source.get_type(index)
    range_check = ValueCheck(
        t"{stored_column} NOT BETWEEN TIMESTAMP '1000-01-01' AND TIMESTAMP '9999-12-31 23:59:59'",
        "is outside the years 1000 to 9999; check --time-format",
    )
    if sql_type.startswith(("TIMESTAMP", "DATE")) and not sql_type.endswith("]"):
        return ColumnParser(t"{column}::TIMESTAMP", (range_check,))  # The session's time zone is UTC.
    text = t"cf_work.float_text({column})" if sql_type in FLOAT_TYPES else cast_to_text(source, index)
    sample = [value for value in fetch_sample(context, source, index) if value not in MISSING_MARKERS]
    time_format = context.options.time_format or _infer_time_format(context, source, index, sample)
    if _is_us_central_time(context, source, text, sample):
        text = t"replace({text}, 'CST', '-06:00')"
    if "%" in time_format:
        parser = _build_pattern_parser(context, text, time_format)
    elif time_format in ("epoch", *TIME_UNITS):
        separator = infer_decimal_separator(context, source, sample)
        number = t"{column}::DOUBLE" if is_numeric_type(sql_type) else t"cf_work.parsed_number({text}, {separator})"
        parser = _build_epoch_parser(number, time_format)
    else:
        remark = _DATE_ORDER_REMARKS.get(time_format, "")
        parser = ColumnParser(t"cf_work.parsed_time({text}, {time_format})", remark=remark)
    return parser._replace(checks=(*_list_text_checks(text, stored_column), range_check))


def build_time_of_day_parser(source: Source, index: int) -> ColumnParser:
    text = t"cf_work.clean_text({cast_to_text(source, index)})"
    value = t"if({text} ILIKE '%m', try_strptime({text}, {_TWELVE_HOUR_FORMATS})::TIME, try_cast({text} AS TIME))"
    return ColumnParser(value, (ValueCheck(t"{value} IS NULL AND {is_present(text)}", "is not a time of day"),))


def add_time_of_day(date_parser: ColumnParser, time_of_day_parser: ColumnParser) -> ColumnParser:
    timestamp = t"({date_parser.value}) + to_microseconds(coalesce(epoch_us({time_of_day_parser.value}), 0))"
    return date_parser._replace(value=timestamp, fast_value=None)


def _list_text_checks(text: SqlFragment, stored_column: SqlFragment) -> list[ValueCheck]:
    zone = t"cf_work.normalize_zone(regexp_extract({text}, {_ZONE_ABBREVIATION}, 1))"
    return [
        ValueCheck(
            t"CASE WHEN {stored_column} IS NULL THEN {text} IS NOT NULL AND {zone} IS NULL END",
            "has an ambiguous or unknown time zone; replace it with an offset (+05:30) or a name (Asia/Kolkata)",
        ),
        ValueCheck(
            t"CASE WHEN {stored_column} IS NULL THEN {is_present(text)} END",
            "is not a time; give --time-format, or --time-col none",
        ),
    ]


def _build_epoch_parser(number: SqlFragment, unit: str) -> ColumnParser:
    """`unit` is one of TIME_UNITS, or "epoch" to infer the unit from the magnitude of each value."""
    if unit == "epoch":
        return ColumnParser(t"cf_work.epoch_time({number}, NULL)", remark="as epoch")
    remark = f"as epoch {unit}"
    if unit == "excel":
        number = t"round(({number} - {_UNIX_EPOCH_SERIAL_DAY}) * {_SECONDS_PER_DAY})"
        unit = "s"
        remark = "as spreadsheet days"
    return ColumnParser(t"cf_work.epoch_time({number}, {_MICROSECONDS_PER_UNIT[unit]})", remark=remark)


def _build_pattern_parser(context: LoadContext, text: SqlFragment, pattern: str) -> ColumnParser:
    try:
        context.db.execute(t"SELECT try_strptime('', {pattern})")
    except QueryError as error:
        raise OptionError(t"{Option('time_format', pattern)} is not a valid pattern: {error}") from error
    return ColumnParser(_parse_with_pattern(t"cf_work.clean_text({text})", pattern), remark=f"as {pattern}")


def _parse_with_pattern(text: SqlFragment, pattern: str) -> SqlFragment:
    """Return SQL that parses `text` with strptime. %Z is resolved first, since strptime misreads abbreviations."""
    if "%Z" not in pattern:
        return t"try_strptime({text}, {pattern})::TIMESTAMP"
    before, after = (".+?".join(map(re.escape, re.split(r"%-?.", side))) for side in pattern.split("%Z", 1))
    regex = rf"^({before})([-+A-Za-z][\w/+:-]*)({after})$"
    prefix, zone, suffix = (t"regexp_extract({text}, {regex}, {group})" for group in (1, 2, 3))
    patterns = [pattern.replace("%Z", "%z"), pattern]
    return t"try(try_strptime({prefix} || cf_work.normalize_zone({zone}) || {suffix}, {patterns}))::TIMESTAMP"


def _is_us_central_time(context: LoadContext, source: Source, text: SqlFragment, sample: list[str]) -> bool:
    """CST alone may be China Standard Time, but China has no daylight saving time (CDT)."""
    if "CST" in (context.options.time_format or "") or not any(re.search("C[SD]T", value) for value in sample):
        return False
    return context.db.has_rows(t"FROM {source.relation} WHERE contains({text}, 'CDT')")


def _infer_time_format(context: LoadContext, source: Source, index: int, sample: list[str]) -> str:
    """Return a strptime pattern, "epoch", "dmy", "mdy", or "named" for ISO dates and month names."""
    numbers = [value.removesuffix(".0") for value in sample if _EPOCH.fullmatch(value)]
    if 2 * len(numbers) > len(sample):
        for pattern, regex in _COMPACT_FORMATS.items():
            # A majority decides, so that one mistyped date is a bad row and does not move the others to 1970.
            if sum(bool(re.fullmatch(regex, number)) for number in numbers) > 0.7 * len(numbers):
                return pattern
        if all(map(_SERIAL_DAY.fullmatch, numbers)):
            raise InputError(
                t"{source.name}: {source.get_label(index)} {numbers[0]!r} may be a spreadsheet's day number or "
                t"epoch seconds. Pass {Option('time_format', 'excel')} or {Option('time_format', 's')}."
            )
        return "epoch"
    if any(re.match(_DAY_AND_MONTH, value) for value in sample):
        return _infer_date_order(context, source, index)
    return "named"


def _infer_date_order(context: LoadContext, source: Source, index: int) -> str:
    """Scan the whole column, since a log in time order may have many rows before the 13th of a month."""
    [(day_first_example, month_first_example, ambiguous_example)] = context.db.fetch_rows(t"""
        SELECT min(date_text) FILTER (first_part BETWEEN 13 AND 31 AND second_part <= 12),
            min(date_text) FILTER (second_part BETWEEN 13 AND 31 AND first_part <= 12),
            min(date_text) FILTER (first_part <> second_part AND greatest(first_part, second_part) <= 12)
        FROM (
            SELECT date_text, regexp_extract(date_text, {_DAY_AND_MONTH}, ['first', 'second']) AS parts,
                try_cast(parts['first'] AS INTEGER) AS first_part, try_cast(parts['second'] AS INTEGER) AS second_part
            FROM (SELECT DISTINCT {cast_to_text(source, index)} AS date_text FROM {source.relation})
        )
    """)
    if day_first_example and month_first_example:
        ambiguity = f"has the day first in {day_first_example!r} and the month first in {month_first_example!r}"
    elif ambiguous_example and not (day_first_example or month_first_example):
        ambiguity = f"{ambiguous_example!r} may have the day or the month first"
    else:
        return "mdy" if month_first_example else "dmy"
    raise InputError(
        t"{source.name}: {source.get_label(index)} {ambiguity}. "
        t"Pass {Option('time_format', 'dmy')} or {Option('time_format', 'mdy')}."
    )

"""Parsers of single option values. Each accepts command-line text, Python values, and its own result.

A parser's docstring is the metavar that `--help` shows, and the type of its parameter is the type of the keyword in
Python. A parser raises ValueError with what it expects.
"""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from numbers import Integral, Real
from os import PathLike
from typing import Any, Literal, SupportsInt

Id = str | SupportsInt  # This includes NumPy's numbers, and UUIDs.

UNIT_SECONDS = frozendict(w=604800, d=86400, h=3600, m=60, s=1)
MAX_DURATION_SECONDS = 200 * 366 * UNIT_SECONDS["d"]
DURATION = re.compile(r"(\d+\.?\d*|\.\d+) *(w(?:eeks?)?|d(?:ays?)?|h(?:ours?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)")


def ensure_list(value: Any) -> list[Any]:
    """The elements of an iterable, or a list of one string or scalar."""
    # The check for `list` comes first, because it is much faster than the one for the abstract class.
    if isinstance(value, (list, Iterable)) and not isinstance(value, (str, bytes)):
        return list(value)
    return [value]


def make_choice_parser(*choices: str) -> Callable[[Any], str]:
    def parse_choice(value: Any) -> str:
        if value not in choices:
            raise ValueError(f"choose from {', '.join(choices)}")
        return str(value)

    parse_choice.__doc__ = "|".join(choices)
    parse_choice.__annotations__["value"] = Literal[choices]
    return parse_choice


def make_number_parser(
    minimum: float = -math.inf, maximum: float = math.inf, *, exclusive_minimum: bool = False
) -> Callable[[Any], float]:
    """A parser of finite numbers from `minimum` to `maximum`."""
    expected = "expected a number"
    if minimum > -math.inf:
        expected += f" {'above' if exclusive_minimum else 'from'} {minimum:g}"
    if maximum < math.inf:
        expected += f" up to {maximum:g}"

    def parse_number(value: float) -> float:
        """NUMBER"""
        try:
            number = float(value)
        except TypeError, ValueError:
            number = math.nan
        is_in_range = math.isfinite(number) and minimum <= number <= maximum
        if not is_in_range or (exclusive_minimum and number == minimum):
            raise ValueError(expected)
        return number

    return parse_number


parse_number = make_number_parser()


def make_int_parser(minimum: int, maximum: int = 2**31 - 1) -> Callable[[Any], int]:
    def parse_int(value: int) -> int:
        """INTEGER"""
        is_integer = re.fullmatch(r"-?\d+(\.0)?", str(value).strip())
        if not is_integer or not minimum <= int(float(value)) <= maximum:
            raise ValueError(f"expected an integer from {minimum:,} to {maximum:,}")
        return int(float(value))

    return parse_int


def parse_text(value: str) -> str:
    """TEXT"""
    text = str(value)
    if not text.strip():
        raise ValueError("it is empty")
    text.encode()  # Bytes that the terminal could not decode raise a ValueError here, not inside DuckDB.
    return text


def parse_texts(value: str | PathLike[str] | Iterable[str]) -> tuple[str, ...]:
    """NAME"""
    return tuple(dict.fromkeys(map(parse_text, ensure_list(value))))


def parse_bool(value: bool) -> bool:
    if value not in (True, False):
        raise ValueError("expected True or False")
    return bool(value)


def parse_rating_or_none(value: float | Literal["none"]) -> float | str:
    """X|none"""
    return "none" if str(value).lower() == "none" else parse_number(value)


def parse_rating_scale(value: str | Sequence[float]) -> tuple[float, float]:
    """LOW..HIGH"""
    bounds = re.split(r"\.\.|[,:]| to |(?<=\d)-", value) if isinstance(value, str) else list(value)
    if len(bounds) != 2 or parse_number(bounds[0]) >= parse_number(bounds[1]):
        raise ValueError("expected the lowest and the highest rating, such as 1..5")
    return float(bounds[0]), float(bounds[1])


def parse_duration(value: str | timedelta) -> str:
    """DURATION"""
    duration = value if isinstance(value, timedelta) else parse_timedelta(str(value))
    if not 1 <= duration.total_seconds() <= MAX_DURATION_SECONDS:
        raise ValueError("expected a duration from 1 second to 200 years")
    seconds = round(duration.total_seconds())
    unit = next(unit for unit in "dhms" if seconds % UNIT_SECONDS[unit] == 0)
    return f"{seconds // UNIT_SECONDS[unit]}{unit}"


def parse_timedelta(text: str) -> timedelta:
    match = DURATION.fullmatch(text.strip())
    if not match:
        raise ValueError("expected a number and a unit, such as 30m, 3h, 14d or 2w")
    amount, unit = match.groups()
    return timedelta(seconds=float(amount) * UNIT_SECONDS[unit[0]])


def parse_datetime(value: str | datetime | date) -> str:
    """TIME"""
    try:
        timestamp = datetime.fromisoformat(str(value))
    except ValueError:
        raise ValueError("expected an ISO date or time, such as 2024-03-01 or 2024-03-01T12:00Z") from None
    if timestamp.tzinfo:
        timestamp = timestamp.astimezone(UTC).replace(tzinfo=None)
    return timestamp.isoformat()


def make_assignments_parser(parse_value: Callable[[Any], Any]) -> Callable[[Any], dict[str, Any]]:
    """A parser of a mapping, or of NAME=VALUE strings, whose values `parse_value` parses."""

    def parse_assignments(value: Any) -> dict[str, Any]:
        """NAME=VALUE"""
        if isinstance(value, Mapping):
            return {parse_text(name): parse_value(entry) for name, entry in value.items()}
        assignments: dict[str, Any] = {}
        for assignment in ensure_list(value):
            name, _, text = str(assignment).rpartition("=")
            if not name:
                raise ValueError("expected NAME=VALUE")
            name = parse_text(name.strip())
            entry = parse_value(text)
            if assignments.setdefault(name, entry) != entry:
                raise ValueError(f"give {name} only one value")
        return assignments

    entry_type = parse_value.__annotations__["value"]
    parse_assignments.__annotations__["value"] = Mapping[str, entry_type] | str | Sequence[str]  # type: ignore[valid-type]
    return parse_assignments


def parse_id(value: Any) -> str:
    """ID"""
    # The two fast paths matter: the general checks take longer than computing a short list.
    if type(value) is int:
        return str(value)
    if type(value) is str and value.isascii() and value.isalnum():
        return value
    if isinstance(value, Real) and not isinstance(value, Integral):
        # pandas converts a column of integers to floats as soon as one value is missing.
        if not math.isfinite(value):
            raise ValueError("an id must not be missing")
        return repr(float(value)).removesuffix(".0")
    if value is None or isinstance(value, list | tuple | set | dict):
        raise ValueError("expected one id")
    return parse_text(str(value).strip())


def parse_ids(value: Id | Iterable[Id]) -> tuple[str, ...]:
    """ID"""
    return tuple(map(parse_id, ensure_list(value)))

"""The options that control how work is executed. They never change a result."""

import re
from dataclasses import dataclass
from typing import Any

from itemcf_db.options.base import OptionGroup, option
from itemcf_db.options.parsers import make_choice_parser, make_int_parser, parse_text

MIN_MEMORY_LIMIT = 10**7
MAX_MEMORY_LIMIT = 2**62 - 1


def parse_size(value: Any) -> int:
    """The number of bytes in a size such as 4GB or 512MiB."""
    if isinstance(value, int):
        return value
    match = re.fullmatch(r"(\d+\.?\d*) *([KMGTP])(I?)B?", str(value).strip().upper())
    if not match:
        raise ValueError("expected a size such as 500MB or 4GB")
    amount, prefix, binary_marker = match.groups()
    base = 1024 if binary_marker else 1000
    return int(float(amount) * base ** (1 + "KMGTP".index(prefix)))


def parse_memory_limit(value: Any) -> int:
    """SIZE"""
    size = parse_size(value)
    if not MIN_MEMORY_LIMIT <= size <= MAX_MEMORY_LIMIT:
        raise ValueError("expected a size of at least 10MB, such as 4GB")
    return size


@dataclass(frozen=True, kw_only=True)
class Resources(OptionGroup):
    threads: int | None = option(None, make_int_parser(1, 1024), "Threads to use. Default: one per core.")
    memory_limit: int | None = option(
        None, parse_memory_limit, "Memory for DuckDB and the kernels, such as 4GB. Default: 80% of RAM."
    )


@dataclass(frozen=True, kw_only=True)
class LocalOptions(Resources):
    engine: str = option(
        "auto", make_choice_parser("auto", "sql", "compiled"), "The engine for the heavy steps. Results are equal."
    )


@dataclass(frozen=True, kw_only=True)
class RunOptions(LocalOptions):
    scheduler: str | None = option(
        None, parse_text, "Run the kernels on the Dask cluster at this address.", metavar="ADDRESS"
    )

"""Statistics of a source's values, from a bounded sample. Role inference checks column names against them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from itemcf_db.database.quoting import join_sql
from itemcf_db.loading.context import LoadContext
from itemcf_db.loading.inference import column_names
from itemcf_db.loading.inference.value_parsers import (
    MISSING_MARKERS,
    OBJECT_PREFIX,
    cast_to_text,
    is_present,
    parse_text,
)
from itemcf_db.loading.source import PREVIEW_ROW_COUNT, Source, SqlFragment, get_raw_column

MAX_SAMPLE_ROWS = 100_000
MAX_STORED_ROWS = 2_000_000
MIN_REPEATED_ROWS = 10
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_COMPACT_DATE = r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d"
# A column has the first value type that matches half of its sampled values. An epoch may also be a long id.
_VALUE_PATTERNS = {
    "date": r"(\w{3},? )?((19|20)\d\d[-/.]\d\d?[-/.]\d\d?|(\d\d?[-/.]){2}(19|20)\d\d|(\d\d?/|\d\d[-.]){2}\d\d"
    rf"|\d\d?[-/ ]{_MONTH}[-/ ]\d\d(\d\d)?|{_MONTH} \d\w*, \d{{4}})([T ,:].*)?",
    "epoch": rf"([6-9]\d{{8}}|1\d{{9}})(\d{{3}}){{0,3}}(\.\d+)?|{_COMPACT_DATE}(\d{{4}}|\d{{6}})?",
    "number": r"[-+\u2212]?\.?\d([\d.,]|[\s']\d{3}\b(?!\s\d\d?\b))*(e[-+]?\d+)?",
    "clock": r"([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?( ?[ap]m)?",
    "boolean": "true|false",
    "event": column_names.EVENT_NAME_PATTERN,
    "object": rf"{OBJECT_PREFIX}.*",
    "url": r"https?://.*",
    "code": r"[\w.-]*\d[\w.-]*",
    "codes": r"(?=\S*\d)\S+( (?=\S*\d)\S+)+",
}
VALUE_PATTERNS = {name: re.compile(pattern, re.IGNORECASE | re.DOTALL) for name, pattern in _VALUE_PATTERNS.items()}
TIME_TYPES = ("date", "epoch")
TEXT_TYPES = ("text", "event", "code", "codes", "url", "boolean", "clock", "object")


@dataclass(frozen=True)
class ColumnProfile:
    value_type: str  # A key of VALUE_PATTERNS, or "text", "array", "empty", or "unknown" if there are no sample rows.
    values: Sequence[str]  # Without missing values.

    @property
    def distinct_count(self) -> int:
        return len(set(self.values))

    @property
    def is_unique(self) -> bool:
        return self.distinct_count == len(self.values)

    @property
    def has_short_integers(self) -> bool:
        """Two unrelated columns of short integers share values by coincidence."""
        return all(value.isdecimal() and len(value) <= 5 for value in self.values)

    @property
    def is_counter(self) -> bool:
        """Whether each value is the previous value plus a constant step, or restarts at the minimum."""
        if len(self.values) < 3 or not all(value.isdecimal() and len(value) < 19 for value in self.values):
            return False
        numbers = list(map(int, self.values))
        minimum = min(numbers)
        steps = {current - previous for previous, current in pairwise(numbers) if current != minimum}
        return steps in ({1}, {10})

    @property
    def is_date_only(self) -> bool:
        if self.value_type == "epoch":
            return all(re.fullmatch(_COMPACT_DATE, value) for value in self.values)
        clocks = (re.search(r"\d\d?:\d\d(:\d\d)?", value) for value in self.values)
        return self.value_type == "date" and not any(clock and clock[0].strip("0:") for clock in clocks)


class Overlap(NamedTuple):
    """How a column's distinct values intersect the stored item ids."""

    column_fraction: float
    stored_fraction: float


def infer_value_type(values: Sequence[str]) -> str:
    for value_type, pattern in VALUE_PATTERNS.items():
        if values and 2 * sum(bool(pattern.fullmatch(value[:200])) for value in values) >= len(values):
            return value_type
    return "text" if values else "empty"


class Profiler:
    """Profiles columns on demand. `source.preview_rows` cost no query, and suffice for most sources."""

    def __init__(self, context: LoadContext, source: Source) -> None:
        self.context = context
        self.source = source
        self._profiles: dict[tuple[int, bool], ColumnProfile] = {}

    def get_profile(self, index: int, *, scan_if_empty: bool = False) -> ColumnProfile:
        """With `scan_if_empty`, a column that has no value in the first rows is searched for later ones."""
        if (index, scan_if_empty) not in self._profiles:
            self._profiles[index, scan_if_empty] = self._build_profile(index, scan_if_empty)
        return self._profiles[index, scan_if_empty]

    def _build_profile(self, index: int, scan_if_empty: bool) -> ColumnProfile:
        source = self.source
        if not source.preview_rows:
            return ColumnProfile("unknown", [])
        values = [value for value in source.list_preview_values(index) if value not in MISSING_MARKERS]
        if not values and scan_if_empty:
            text = cast_to_text(source, index)
            rows = self.context.db.fetch_rows(t"""
                SELECT {text} FROM {source.relation}
                WHERE {is_present(text)} AND {text} <> {source.columns[index]} LIMIT {PREVIEW_ROW_COUNT}
            """)
            values = [value.strip() for (value,) in rows]
        if values and source.is_array_column(index):
            return ColumnProfile("array", values)
        if values and source.is_struct_column(index):
            return ColumnProfile("object", values)
        return ColumnProfile(infer_value_type(values[:100]), values)

    def _get_pairs(self, key_index: int, value_index: int) -> list[tuple[str, str]]:
        rows = (row for row in self.source.preview_rows if len(row) > max(key_index, value_index))
        return [(row[key_index], row[value_index]) for row in rows if row[key_index] and row[value_index]]

    def has_functional_dependency(self, key_index: int, value_index: int) -> bool:
        """Whether equal keys have equal values in the preview rows."""
        pairs = set(self._get_pairs(key_index, value_index))
        return len(pairs) == len(dict(pairs))

    def is_attribute_of(self, value_index: int, key_index: int) -> bool:
        """Whether the value varies between keys but never within one, over enough repeated keys to exclude chance."""
        pairs = self._get_pairs(key_index, value_index)
        values_by_key = dict(pairs)
        has_evidence = len(pairs) - len(values_by_key) >= MIN_REPEATED_ROWS and len(set(values_by_key.values())) > 1
        return has_evidence and self.has_functional_dependency(key_index, value_index)

    def _select_sample(self, index: int) -> SqlFragment:
        first_rows = t"SELECT {get_raw_column(index)} FROM {self.source.relation} LIMIT {MAX_SAMPLE_ROWS}"
        return t"(SELECT {parse_text(self.source, index)} AS id FROM ({first_rows}))"

    def is_unique_in_sample(self, index: int) -> bool:
        """The preview rows may all belong to one user, so uniqueness is confirmed on MAX_SAMPLE_ROWS."""
        query = t"SELECT count(id) = count(DISTINCT id) FROM {self._select_sample(index)}"
        return self.get_profile(index).is_unique and bool(self.context.db.fetch_value(query))

    def measure_overlap(self, index: int, tables: Sequence[str]) -> Overlap:
        """Compare the column with the `item_id` values of `tables`."""
        queries = (t"(SELECT item_id FROM main.{table:id} LIMIT {MAX_STORED_ROWS})" for table in tables)
        [(shared_count, column_count, stored_count)] = self.context.db.fetch_rows(t"""
            SELECT count(*) FILTER (id = item_id), count(id), count(item_id)
            FROM (SELECT DISTINCT id FROM {self._select_sample(index)})
            FULL JOIN (SELECT DISTINCT item_id FROM ({join_sql(" UNION ALL ", queries)})) ON id = item_id
        """)
        return Overlap(shared_count / max(column_count, 1), shared_count / max(stored_count, 1))

    def has_same_dates(self, first_index: int, second_index: int) -> bool:
        """Whether two time columns agree in the preview rows, within the difference between time zones."""
        pairs = self._get_pairs(first_index, second_index)
        if not pairs:
            return False
        day_difference = t"date_diff('day', {_parse_any_time(t'pair[1]')}, {_parse_any_time(t'pair[2]')})"
        match_count = self.context.db.fetch_value(t"""
            SELECT count_if(abs({day_difference}) <= 1) AS match_count
            FROM unnest({pairs}) AS pairs(pair), unnest(['dmy', 'mdy']) AS orders(date_order)
            GROUP BY date_order ORDER BY match_count DESC
        """)
        return (match_count or 0) >= 0.9 * len(pairs)


def _parse_any_time(text: SqlFragment) -> SqlFragment:
    return t"""coalesce(
        try_strptime({text}, '%Y%m%d'),
        cf_work.epoch_time(try_cast({text} AS DOUBLE), NULL),
        cf_work.parsed_time({text}, date_order)
    )"""

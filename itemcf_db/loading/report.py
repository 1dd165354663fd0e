"""The report of a load: how each source was parsed, and how many rows had each status."""

from dataclasses import dataclass
from typing import NamedTuple

MAX_SOURCE_LINES = 8


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


class WriteResult(NamedTuple):
    """The result of writing one source. Valid rows that were not loaded are duplicates."""

    valid_count: int
    loaded_count: int
    fingerprint: str | None = None  # None if it has not been computed.


@dataclass(frozen=True, kw_only=True)
class LoadReport:
    """`read` is the sum of the five counts after it. Headers and blank rows are not counted."""

    kind: str
    read: int
    loaded: int
    repeated: int = 0
    without_user: int = 0
    filtered: int = 0
    bad: int = 0
    sources: tuple[tuple[str, str], ...] = ()  # Each source's name, and a description of its format and columns.
    notes: tuple[str, ...] = ()
    sample_values: tuple[tuple[str, str], ...] = ()  # A source's name, and one of its decoded non-ASCII values.

    def lines(self) -> list[str]:
        return [*self._format_sources(), self._format_counts(), *self.notes]

    def _format_sources(self) -> list[str]:
        """Return one line for each group of sources that have the same description."""
        names_by_description: dict[str, list[str]] = {}
        for name, description in self.sources:
            names_by_description.setdefault(description, []).append(name)
        sample_values = dict(self.sample_values)
        lines = []
        for description, names in names_by_description.items():
            other_sources = f" and {format_count(len(names) - 1, 'more source')}" if len(names) > 1 else ""
            value = next((sample_values[name] for name in names if name in sample_values), None)
            sample = f" Sample of the decoded text: {value!r}." if value else ""
            lines.append(f"{names[0]}{other_sources}: {description}{sample}")
        if len(lines) > MAX_SOURCE_LINES:
            lines[MAX_SOURCE_LINES:] = [f"The remaining sources have {len(lines) - MAX_SOURCE_LINES} other formats."]
        return lines

    def _format_counts(self) -> str:
        excluded_counts = (
            (self.repeated, "repeated"),
            (self.without_user, "without a user"),
            (self.filtered, "filtered by --where"),
            (self.bad, "bad"),
        )
        parts = [f"{self.loaded:,} loaded"]
        parts += [f"{count:,} {label}" for count, label in excluded_counts if count]
        return f"Read {format_count(self.read, 'row')} of {self.kind}: {', '.join(parts)}."

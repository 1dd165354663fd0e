"""Formats durations, ratios and Markdown tables."""

from collections.abc import Iterable, Sequence


def format_duration(seconds: float) -> str:
    if seconds < 0.000_999:
        return f"{seconds * 1e6:.3g} µs"
    if seconds < 0.999:
        return f"{seconds * 1000:.3g} ms"
    if seconds < 10:
        return f"{seconds:.2f} s"
    return f"{seconds:.1f} s"


def format_ratio(ratio: float) -> str:
    return f"{ratio:.2f}x" if ratio < 10 else f"{ratio:.0f}x"


def format_relative_duration(seconds: float, baseline_seconds: float) -> str:
    """Return a duration with its ratio to `baseline_seconds`, as in `3.00 s (1.50x)`."""
    return f"{format_duration(seconds)} ({format_ratio(seconds / baseline_seconds)})"


def format_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, cells)) + " |" for cells in lines)

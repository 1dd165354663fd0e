"""The charts of the report. Each `plot_` function returns an SVG image as a data URL."""

import base64
import io
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter, ScalarFormatter

from itemcf_db.evaluation.experiments import Lift

ACCENT_COLOR = "#1f6f8b"
MUTED_COLOR = "#a9b4bc"
MAX_LABEL_LENGTH = 20
TICK_STEPS = (1, 2, 5, 10)
MAX_HORIZONTAL_LABELS = 11  # More labels would overlap, so they are rotated.


def plot_user_activity(buckets: Sequence[tuple[int, int]]) -> str:
    """Plot a histogram of events per user. Each bucket is a lower bound, which is a power of 2, and a user count."""
    axes = _create_axes("events per user (lower bound)", "users")
    format_bound = EngFormatter(places=0, sep="")
    labels = [format_bound(lower_bound) for lower_bound, _ in buckets]
    user_counts = [user_count for _, user_count in buckets]
    axes.bar(labels, user_counts, color=ACCENT_COLOR)
    axes.tick_params(axis="x", labelrotation=90 if len(buckets) > MAX_HORIZONTAL_LABELS else 0)
    _set_count_ticks(axes.yaxis)
    return _encode_data_url(axes)


def plot_timeline(periods: Sequence[tuple[Any, int]]) -> str:
    """Plot events over time. Each period is its midpoint and its event count."""
    axes = _create_axes("", "events per period")
    midpoints, event_counts = zip(*periods, strict=True)
    axes.fill_between(midpoints, event_counts, color=ACCENT_COLOR, linewidth=0, step="mid")
    axes.set_ylim(bottom=0)
    _set_count_ticks(axes.yaxis)
    axes.tick_params(axis="x", labelrotation=30)
    return _encode_data_url(axes)


def plot_long_tail(points: Sequence[tuple[float, float]]) -> str:
    """Plot the concentration of likes. Each point is a share of the items and their cumulative share of the likes."""
    axes = _create_axes("items, most popular first", "share of all likes")
    axes.plot([0, 1], [0, 1], color=MUTED_COLOR, linestyle=":")
    item_shares, like_shares = zip((0, 0), *points, strict=True)
    axes.plot(item_shares, like_shares, color=ACCENT_COLOR)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return _encode_data_url(axes)


def plot_baseline_comparison(results: Sequence[dict[str, Any]]) -> str:
    """Plot the primary metric of each row of an evaluation. Only a model's row has a verdict, and is highlighted."""
    metric = results[0]["metric"]
    rows = [row for row in reversed(results) if row.get(metric) is not None]  # The first bar is at the bottom.
    axes = _create_axes(f"{metric}@{results[0]['n']}, with its 95% interval", "")
    axes.barh(
        range(len(rows)),
        [row[metric] for row in rows],
        xerr=[row.get("margin") or 0 for row in rows],
        color=[ACCENT_COLOR if row.get("verdict") else MUTED_COLOR for row in rows],
        capsize=3,
    )
    axes.set_xlim(left=0)
    _set_decimal_ticks(axes.xaxis)
    axes.set_yticks(range(len(rows)), [row["name"] for row in rows], parse_math=False)
    return _encode_data_url(axes)


def plot_lifts(lifts: Sequence[Lift]) -> str:
    """Plot the lifts of an experiment from the top down. A significant one is highlighted."""
    axes = _create_axes("lift, with its 95% interval", "")
    axes.axvline(0, color=MUTED_COLOR, linestyle=":")
    for position, lift in enumerate(lifts):
        color = ACCENT_COLOR if lift.is_significant else MUTED_COLOR
        if lift.interval:
            axes.plot(lift.interval, [position, position], color=color, marker="|")
        axes.plot(lift.value, position, color=color, marker="o")
    labels = [f"{lift.variant[:MAX_LABEL_LENGTH]}: {lift.metric}" for lift in lifts]
    axes.set_yticks(range(len(lifts)), labels, parse_math=False)
    axes.set_ylim(len(lifts) - 0.5, -0.5)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=TICK_STEPS))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return _encode_data_url(axes)


def plot_tuning_trials(trials: Sequence[dict[str, Any]]) -> str:
    """Plot accuracy against coverage. `trials` is sorted with the best first."""
    best_trial = trials[0]
    axes = _create_axes("catalog coverage", f"{best_trial['metric']}@{best_trial['n']} on validation")
    coverages = [trial["coverage"] for trial in trials]
    scores = [trial["score"] for trial in trials]
    axes.scatter(coverages, scores, color=MUTED_COLOR, s=14)
    axes.scatter(best_trial["coverage"], best_trial["score"], color=ACCENT_COLOR, s=60, label="best")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    _set_decimal_ticks(axes.yaxis)
    axes.legend(frameon=False)
    return _encode_data_url(axes)


def _create_axes(x_label: str, y_label: str) -> Axes:
    axes = Figure(figsize=(5.2, 3), layout="constrained").add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    axes.set(xlabel=x_label, ylabel=y_label)
    return axes


def _set_decimal_ticks(axis: Axis) -> None:
    """Label a few ticks in plain decimal notation, with no offset or exponent, however small the values are."""
    formatter = ScalarFormatter(useOffset=False)
    formatter.set_scientific(False)
    axis.set_major_formatter(formatter)
    axis.set_major_locator(MaxNLocator(5, steps=TICK_STEPS))


def _set_count_ticks(axis: Axis) -> None:
    """Label a few integer ticks with SI prefixes, such as 20k."""
    axis.set_major_locator(MaxNLocator(5, steps=TICK_STEPS, integer=True, min_n_ticks=1))
    axis.set_major_formatter(EngFormatter(sep=""))


def _encode_data_url(axes: Axes) -> str:
    figure = axes.get_figure(root=True)
    assert figure
    svg_buffer = io.BytesIO()
    figure.savefig(svg_buffer, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg_buffer.getvalue()).decode()

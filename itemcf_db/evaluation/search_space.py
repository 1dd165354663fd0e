"""The search space of `tune`, and the moves of its local search."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from itemcf_db.options.model import MAX_K, ModelSettings
from itemcf_db.options.parsers import parse_timedelta
from itemcf_db.training.similarity.measures import Measure

type Changes = dict[str, Any]  # New values of model options, by keyword.
type Move = Callable[[ModelSettings, float], Changes]  # Takes the current settings and a signed step size.

MAX_EASE_ITEMS = 6000  # With more items, one matrix inversion takes as long as dozens of other trials.
MAX_SEARCHED_K = 1000
MIN_LOG_SCALE_BOUND = 20  # A parameter whose range extends to this value is searched on a logarithmic scale.
MINUTE_SECONDS = 60
HOUR_SECONDS = 3600
DAY_SECONDS = 86400


@dataclass(frozen=True, kw_only=True)
class SearchSpace:
    """The settings that the training data supports, and the options that the user has pinned."""

    measures: dict[str, Measure]
    custom_measures: list[str]
    optional_signals: list[str]  # The signals that a fit considers only on request.
    fit_for: str  # The objective that corresponds to the split.
    item_count: int
    span_seconds: float  # The time span of the training events, or 0 without timestamps.
    trending_window: str | None  # The `hot_window` of the trending baseline, or None without timestamps.
    has_dislikes: bool
    has_weights: bool
    pinned_options: Changes

    @property
    def default_settings(self) -> ModelSettings:
        return ModelSettings(**self.pinned_options)

    def is_measure_allowed(self, name: str) -> bool:
        """Return whether a plain model with the measure `name` can be tried."""
        if name == "ease" and self.item_count > MAX_EASE_ITEMS:
            return False
        if name == "sequence" and self.span_seconds <= 0:
            return False
        return not self.default_settings.fit_only_option and self.pinned_options.get("similarity", name) == name

    def apply_changes(self, settings: ModelSettings, changes: Changes) -> ModelSettings:
        """Return `settings` with `changes`, except for changes to the pinned options."""
        params = {**changes.get("params", settings.params), **self.pinned_options.get("params", {})}
        all_changes: Changes = {**changes, **self.pinned_options, "params": params}
        return replace(settings, **all_changes)

    def list_moves(self, settings: ModelSettings) -> list[Move]:
        """Return the moves that apply to `settings`. Their order determines the trials of a seed."""
        measure = self.measures["balanced" if settings.is_auto else settings.similarity]
        max_k = min(self.item_count, MAX_K if settings.similarity == "ease" else MAX_SEARCHED_K)
        window = self.trending_window

        moves: list[Move] = [
            partial(_step_parameter, measure, name) for name in measure.ranges if name in measure.parameters
        ]
        moves.append(partial(_step_k, max_k))
        if self.has_dislikes:
            moves.append(partial(_step_choice, "min_rating", (None, "none")))
        if window:
            moves.append(partial(self._step_duration, "train_window", self.span_seconds / 3))
        if settings.is_auto:
            if window:
                moves.append(partial(self._step_duration, "trend_half_life", parse_seconds(window)))
            return moves

        moves.append(_step_similarity_power)
        moves.append(partial(_step_choice, "normalize", ("none", "sum", "max")))
        if self.has_weights:
            moves.append(partial(_step_choice, "value", ("binary", "log_weight")))
        if window and not self.default_settings.is_auto:  # Otherwise the fitted trials cover recency.
            moves.append(_step_history_decay)
            moves.append(partial(_step_hot_weight, window))
            moves.append(partial(self._step_duration, "half_life", self.span_seconds / 6))
            moves.append(partial(self._step_hot_window, window))
        return moves

    def _step_duration(self, option: str, initial_seconds: float, settings: ModelSettings, step: float) -> Changes:
        """Scale the duration `option`, starting at `initial_seconds`. Unset it if it would span all the events."""
        duration = getattr(settings, option)
        seconds = parse_seconds(duration) if duration else initial_seconds
        seconds *= 3**step
        return {option: format_duration(seconds) if seconds < self.span_seconds else None}

    def _step_hot_window(self, trending_window: str, settings: ModelSettings, step: float) -> Changes:
        if not settings.hot_weight:
            return {"hot_window": trending_window}
        return self._step_duration("hot_window", parse_seconds(trending_window), settings, step)


def combine_moves(first_move: Move, second_move: Move, second_sign: int) -> Move:
    """Return a move that applies both. With a `second_sign` of -1, the second one steps in the opposite direction."""

    def apply_both(settings: ModelSettings, step: float) -> Changes:
        changes = first_move(settings, step)
        return changes | second_move(replace(settings, **changes), step * second_sign)

    return apply_both


def parse_seconds(duration: str) -> float:
    return parse_timedelta(duration).total_seconds()


def format_duration(seconds: float) -> str:
    """Return `seconds` as an option value, rounded up to days, hours or 5 minutes according to its magnitude."""
    if seconds >= 3 * DAY_SECONDS:
        unit = DAY_SECONDS
    elif seconds >= 3 * HOUR_SECONDS:
        unit = HOUR_SECONDS
    else:
        unit = 5 * MINUTE_SECONDS
    return f"{math.ceil(seconds / unit) * unit}s"


def _step_parameter(measure: Measure, name: str, settings: ModelSettings, step: float) -> Changes:
    low, high = measure.ranges[name]
    value = settings.params.get(name, measure.parameters[name])
    if value is None:
        value = (low + high) / 2
    if high >= MIN_LOG_SCALE_BOUND:
        offset = high / 50 if low == 0 else 0  # Without an offset, scaling could neither leave nor reach 0.
        value = (value + offset) * 2**step - offset
    else:
        value += step * (high - low) / 6
    return {"params": {**settings.params, name: _round_to_two_digits(_clip(value, low, high))}}


def _step_k(max_k: int, settings: ModelSettings, step: float) -> Changes:
    k = _round_to_two_digits((settings.k or 100) * 2.5**step)
    return {"k": int(_clip(k, 2, max_k))}


def _step_choice(option: str, choices: tuple[object, ...], settings: ModelSettings, step: float) -> Changes:
    """Select the first of the other `choices` for a positive `step`, and the last for a negative one."""
    other_choices = [choice for choice in choices if choice != getattr(settings, option)]
    return {option: other_choices[-1] if step < 0 else other_choices[0]}


def _step_similarity_power(settings: ModelSettings, step: float) -> Changes:
    return {"similarity_power": _round_to_two_digits(_clip(settings.similarity_power * 1.25**step, 0.3, 3))}


def _step_history_decay(settings: ModelSettings, step: float) -> Changes:
    """Scale the odds of the decay, which gives small steps near 0 and near 1."""
    decay = min(settings.history_decay, 0.99)
    odds = decay / (1 - decay) * 3**step
    if odds > 150:
        return {"history_decay": 1.0}
    return {"history_decay": max(round(odds / (1 + odds), 2), 0.01)}


def _step_hot_weight(trending_window: str, settings: ModelSettings, step: float) -> Changes:
    hot_weight = _round_to_two_digits((settings.hot_weight or 0.03) * 4**step)
    return {"hot_weight": min(hot_weight, 1e6), "hot_window": settings.hot_window or trending_window}


def _clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


def _round_to_two_digits(value: float) -> float:
    """Round `value` to two significant digits."""
    return float(f"{value:.2g}")

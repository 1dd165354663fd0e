"""The order of the trials of `tune`: the fitted model, a portfolio of plain models, then seeded hill climbing."""

import random
from collections.abc import Iterator
from typing import NamedTuple

from itemcf_db.evaluation.search_space import (
    Changes,
    Move,
    SearchSpace,
    combine_moves,
    format_duration,
    parse_seconds,
)
from itemcf_db.options.model import AUTO, ModelSettings

PLAIN_PORTFOLIO: list[Changes] = [
    {"similarity": "balanced"},
    {"similarity": "balanced", "k": 300, "params": {"user_power": 0.9, "item_power": 0.3}},
    {"similarity": "balanced", "k": 300, "params": {"item_power": 0.4}, "similarity_power": 1.5},
    {"similarity": "rp3beta", "k": 300},
    {"similarity": "rp3beta", "k": 300, "params": {"beta": 0.2}},
    {"similarity": "ease"},
    {"similarity": "ease", "params": {"ridge": 200, "item_ridge": 1, "damping": 0.5, "target_power": 0.1}},
    {"similarity": "refit"},
    {"similarity": "sequence", "normalize": "sum"},
    {"similarity": "cosine", "k": 20},
    {"similarity": "asymmetric_cosine", "normalize": "sum"},
    {"similarity": "bm25", "normalize": "sum"},
    {"similarity": "log_likelihood", "normalize": "sum"},
    {"similarity": "jaccard", "k": 50},
]
MAX_STARTING_POINTS = 3
MAX_CLIMBS_PER_TRIAL = 20  # This ends a search whose moves produce only settings that were tried already.
MIN_IMPROVEMENT_RATIO = 1.001  # A smaller improvement is recorded, but ends the climb.


class _ScoredSettings(NamedTuple):
    settings: ModelSettings
    score: float


class Search:
    """Iterate to get the settings of each trial, and call `record_score` before requesting the next ones.

    Settings are identified by their `str()`, the command line that builds them.
    """

    def __init__(
        self,
        space: SearchSpace,
        baselines: list[ModelSettings],
        incumbent: ModelSettings | None,
        max_trials: int,
        seed: int,
    ) -> None:
        """`incumbent` is the settings of the model that the best trial will replace, if they are to be tried."""
        self.baselines = baselines
        self.incumbent = incumbent
        self._space = space
        self._max_trials = max_trials
        self._rng = random.Random(seed)
        self._results: dict[str, _ScoredSettings] = {}
        self._tried_settings: set[str] = set()
        self._pending_moves: dict[str, list[Move]] = {}  # By measure.

    def __iter__(self) -> Iterator[ModelSettings]:
        for settings in self._generate_candidates():
            if str(settings) not in self._tried_settings:
                self._tried_settings.add(str(settings))
                yield settings

    @property
    def best_settings(self) -> ModelSettings:
        return self._rank_settings()[0]

    def has_score(self, settings: ModelSettings) -> bool:
        return str(settings) in self._results

    def record_score(self, settings: ModelSettings, score: float) -> None:
        self._results[str(settings)] = _ScoredSettings(settings, score)
        self._tried_settings.add(str(settings))

    def _rank_settings(self) -> list[ModelSettings]:
        """Return the scored settings, best first. Ties keep the order of the trials."""
        return [result.settings for result in sorted(self._results.values(), key=lambda result: -result.score)]

    def _generate_candidates(self) -> Iterator[ModelSettings]:
        space = self._space
        if self.incumbent:  # As the first trial, it wins ties and is never skipped by a timeout.
            yield self.incumbent
        yield space.default_settings
        yield from self.baselines
        if space.default_settings.is_auto:
            yield from self._generate_fitted_candidates()
        custom_portfolio = [{"similarity": name} for name in space.custom_measures]
        for changes in PLAIN_PORTFOLIO + custom_portfolio:
            if space.is_measure_allowed(changes["similarity"]):
                yield space.apply_changes(space.default_settings, changes)
        for settings in self._select_starting_points():
            for changes in self._list_recency_changes():
                yield space.apply_changes(settings, changes)
        for _ in range(self._max_trials * MAX_CLIMBS_PER_TRIAL):
            yield from self._generate_climb_candidates()

    def _generate_fitted_candidates(self) -> Iterator[ModelSettings]:
        """Vary what the fit does not choose: `fit_for`, a `trend_half_life` for all signals, and optional signals."""
        space = self._space
        base_settings = space.apply_changes(space.default_settings, {"fit_for": space.fit_for})
        yield base_settings
        if space.trending_window:
            half_life = format_duration(parse_seconds(space.trending_window) / 2)
            yield space.apply_changes(base_settings, {"trend_half_life": half_life})
        for signal in space.optional_signals:
            best_fitted = next((settings for settings in self._rank_settings() if settings.is_auto), base_settings)
            signals = tuple(dict.fromkeys([*best_fitted.signals, signal]))
            yield space.apply_changes(best_fitted, {"signals": signals})

    def _list_recency_changes(self) -> list[Changes]:
        """Return recency options for plain models, if there are timestamps and the pinned options exclude the fit."""
        window = self._space.trending_window
        if self._space.default_settings.is_auto or not window:
            return []
        trend_options = {"hot_window": window, "normalize": "sum"}
        half_life = format_duration(parse_seconds(window) * 2)
        return [
            {"history_decay": 0.2},
            {"history_decay": 0.9},
            {**trend_options, "hot_weight": 0.3},
            {**trend_options, "hot_weight": 0.1, "history_decay": 0.3, "half_life": half_life},
        ]

    def _select_starting_points(self) -> list[ModelSettings]:
        """Return the best settings of each of the MAX_STARTING_POINTS best measures, best first."""
        best_by_measure: dict[str, ModelSettings] = {}
        for settings in self._rank_settings():
            if settings.similarity != "none":
                best_by_measure.setdefault(settings.similarity, settings)
        if len(best_by_measure) > 1:
            # A fitted trial costs several plain ones, so it is refined only if it ranks first and has timestamps.
            best_measure = next(iter(best_by_measure))
            if best_measure != AUTO or not self._space.trending_window:
                best_by_measure.pop(AUTO, None)
        return list(best_by_measure.values())[:MAX_STARTING_POINTS]

    def _generate_climb_candidates(self) -> Iterator[ModelSettings]:
        """Repeat one move while the score improves. If the first step does not improve it, reverse the direction."""
        progress = min(len(self._results) / self._max_trials, 1)
        start = self._draw_starting_point(progress)
        move = self._draw_move(start, progress)
        initial_step = self._rng.choice((-1, 1)) * self._rng.uniform(0.5, 1.2) * (1 - 0.5 * progress)
        for step in (initial_step, -initial_step):
            current = start
            while True:
                candidate = self._space.apply_changes(current, move(current, step))
                yield candidate
                if not self._is_improvement(candidate, current):
                    break
                current = candidate
            if current is not start:
                return

    def _draw_starting_point(self, progress: float) -> ModelSettings:
        """Explore the other measures while `progress` is low, and then exploit the best one."""
        starting_points = self._select_starting_points()
        if self._rng.random() < 0.4 + progress:
            return starting_points[0]
        return self._rng.choice(starting_points)

    def _draw_move(self, start: ModelSettings, progress: float) -> Move:
        """Draw without replacement, so that a measure uses each of its moves before it repeats one."""
        pending_moves = self._pending_moves.setdefault(start.similarity, [])
        if not pending_moves:
            pending_moves.extend(self._space.list_moves(start))
            self._rng.shuffle(pending_moves)
        move = pending_moves.pop()
        # Late in the search, a step along one option often cannot improve the score, while a diagonal step can.
        if self._rng.random() < progress / 2:
            second_move = self._rng.choice(self._space.list_moves(start))
            return combine_moves(move, second_move, self._rng.choice((-1, 1)))
        return move

    def _is_improvement(self, candidate: ModelSettings, current: ModelSettings) -> bool:
        if not self.has_score(candidate):  # Its trial failed.
            return False
        return self._results[str(candidate)].score > self._results[str(current)].score * MIN_IMPROVEMENT_RATIO

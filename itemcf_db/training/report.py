"""The reports that `build` returns and prints."""

from dataclasses import dataclass, field
from typing import NamedTuple

from itemcf_db.options.model import ModelSettings

HIGH_REPEAT_SHARE = 0.2
SECONDS_PER_UNIT = frozendict(days=86_400, hours=3_600, minutes=60)


class Comparison(NamedTuple):
    """The ndcg@10 of a set of weights on the holdout, and that of its baseline."""

    fitted: float
    baseline: float


class ListOverlap(NamedTuple):
    """How alike the top 10 lists of a sample of known users are."""

    list_count: int
    item_count: int  # The distinct items in all lists.
    shared_item_count: float  # The mean number of items that two lists share.


@dataclass
class FitReport:
    """The result of fitting the score under `similarity="auto"`. `lines()` and `str()` give it as text."""

    periods: int  # The number of validation folds by time: 0 for a random holdout, and 1 under `fit_for="last"`.
    weights: dict[str, float] = field(default_factory=dict)  # Of a returning user, by signal. Empty for a plain model.
    half_life: float = 0  # Of the trend, in seconds.
    fitted: float | None = None  # The ndcg@10 of `weights`, for known users on the holdout.
    baseline_ndcg: float | None = None  # The same for the trend or, without timestamps, for the plain model.
    is_personal: bool = False  # Whether any weighted signal reads the user's history.
    repeat_share: float = 0  # The share of the holdout's positive interactions that repeat an earlier item.
    descriptions: dict[str, str] = field(default_factory=dict)  # By signal name: the first sentence of its COMMENT.
    session_weights: dict[str, float] = field(default_factory=dict)
    new_user_weights: dict[str, float] = field(default_factory=dict)
    session: Comparison | None = None  # Against the trend, or against popularity without timestamps.
    new_user: Comparison | None = None  # Against popularity.
    overlap: ListOverlap | None = None

    def lines(self) -> list[str]:
        """Return one entry for each printed line."""
        if self.weights:
            return [
                *self._format_weights(),
                *self._format_half_life(),
                *self._format_comparisons(),
                *self._format_overlap(),
                *self._format_caveat(),
            ]
        if self.fitted is None:
            return ["There is too little data to fit weights, so the model uses item similarity (balanced) alone."]
        return [
            "Fitted weights were not clearly better, so the model uses item similarity (balanced) alone.",
            *self._format_comparisons(),
        ]

    def __str__(self) -> str:
        return "\n".join(self.lines())

    def _format_weights(self) -> list[str]:
        weight_sets = {"returning": self.weights, "session": self.session_weights, "new user": self.new_user_weights}
        names = sorted(
            self.weights | self.session_weights | self.new_user_weights,
            key=lambda name: (*(-abs(weights.get(name, 0)) for weights in weight_sets.values()), name),
        )
        name_width = max(map(len, ["signal", *names]))
        rows = [f"  {'  '.join(weight_sets)}  signal"]
        for name in names:
            cells = (
                (f"{weights[name]:z.3f}" if weights.get(name) else "").rjust(len(heading))
                for heading, weights in weight_sets.items()
            )
            rows.append(f"  {'  '.join(cells)}  {name:<{name_width}}  {self.descriptions.get(name, '')}".rstrip())
        return ["Fitted the score's weights to your events, for each kind of list:", *rows]

    def _format_half_life(self) -> list[str]:
        if not self.half_life:
            return []
        return [f"Trend half-life: {format_duration(self.half_life)}. An event of that age counts half in the trend."]

    def _format_comparisons(self) -> list[str]:
        base_signal = "trending items" if self.half_life else "popular items"
        known_users = None if self.fitted is None else Comparison(self.fitted, self.baseline_ndcg or 0)
        match self.periods:
            case 0:
                holdout = "held-out events"
                results = [("known users", known_users, "item similarity alone")]
            case 1:
                holdout = "held-out last events"
                results = [("known users", known_users, base_signal)]
            case _:
                holdout = f"{self.periods} held-out periods"
                results = [
                    ("returning users", known_users, base_signal),
                    ("sessions and carts", self.session, base_signal),
                    ("new users", self.new_user, "popular items"),
                ]
        rows = [
            f"  {audience}: {result.fitted:.3g}, against {result.baseline:.3g} for {baseline}."
            for audience, result, baseline in results
            if result
        ]
        return [f"List quality (ndcg@10, higher is better) on {holdout}:", *rows] if rows else []

    def _format_overlap(self) -> list[str]:
        if not self.overlap:
            return []
        list_count, item_count, shared_item_count = self.overlap
        return [
            f"The top 10 of {list_count:,} known users cover {item_count:,} items, "
            f"and two users share {shared_item_count:.1f} on average."
        ]

    def _format_caveat(self) -> list[str]:
        if self.fitted is None and self.session:
            return ["Too few users returned in the held-out periods, so they get the weights of a session."]
        if self.fitted is None:
            return ["No known user returned for a new item in the held-out periods, so new items are ranked by trend."]
        if not self.is_personal:
            return ["Users' histories did not improve the lists, so every user gets the same order."]
        if self.fitted <= (self.baseline_ndcg or 0):
            return ["Returning users' histories did not improve their lists."]
        return []


@dataclass
class BuildReport:
    """The settings and the counts of a build. `lines()` and `str()` give it as text."""

    settings: ModelSettings
    users: int = 0
    items: int = 0
    events: int = 0
    merged_events: int = 0  # The events beyond the first of each user-item pair.
    capped_users: int = 0  # The users who have more than `max_user_items` items.
    neighbors: int = 0
    not_finite: int = 0  # The pairs that were dropped because their similarity is NULL, NaN or infinite.
    engine: str = ""
    fit: FitReport | None = None
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # The failed health checks. Each was also logged as a warning.

    def lines(self) -> list[str]:
        """Return one entry for each printed line. The first is the settings."""
        return [
            f"Settings: {self.settings}",
            *self.notes,
            *(self.fit.lines() if self.fit else []),
            *self._format_remarks(),
            f"Built {self.neighbors:,} neighbors from {self.events:,} events of {self.users:,} users "
            f"and {self.items:,} items ({self.engine} engine).",
        ]

    def __str__(self) -> str:
        return "\n".join(self.lines())

    def _format_remarks(self) -> list[str]:
        remarks = []
        if self.merged_events:
            remarks.append(f"Merged {self.merged_events:,} repeated events into their user-item pairs.")
        if self.capped_users:
            remarks.append(
                f"Capped {self.capped_users:,} users at their latest {self.settings.max_user_items:,} items "
                "(--max-user-items). All their items still count as seen."
            )
        if self.not_finite:
            remarks.append(f"Dropped {self.not_finite:,} pairs whose similarity is not finite; --strict shows one.")
        if self.fit and self.fit.repeat_share >= HIGH_REPEAT_SHARE:
            remarks.append(
                f"{self.fit.repeat_share:.0%} of the latest likes are of items that their user had before. "
                "Lists include those only with --repeats, such as --repeats 5."
            )
        if not self.neighbors:
            remarks.append("No pair qualified as neighbors, so every list will hold only popular items.")
        return remarks


def format_duration(seconds: float) -> str:
    """Format `seconds` in the largest unit of which it has at least two, with one decimal below ten."""
    unit = next((unit for unit, size in SECONDS_PER_UNIT.items() if seconds >= 2 * size), "seconds")
    amount = seconds / SECONDS_PER_UNIT.get(unit, 1)
    decimals = 1 if amount < 10 else 0
    return f"{amount:,.{decimals}f} {unit}"

"""The options that define a model."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any
lazy from difflib import get_close_matches

from itemcf_db.errors import OptionError
from itemcf_db.messages import Option
from itemcf_db.options.base import OptionGroup, get_flag, get_option_reference, option
from itemcf_db.options.parsers import (
    make_assignments_parser,
    make_choice_parser,
    make_int_parser,
    make_number_parser,
    parse_bool,
    parse_datetime,
    parse_duration,
    parse_number,
    parse_rating_or_none,
    parse_rating_scale,
    parse_text,
    parse_texts,
)

MAX_K = 100_000
AUTO = "auto"
TEXT = "text"
# The value that a fitted score implies for each option that defines a score by hand. Any other needs a plain model.
FITTED_VALUES = frozendict(
    normalize="sum",
    value="binary",
    by="item",
    together="user",
    neighborhood="source",
    scoring="sum",
    min_neighbors=1,
    similarity_power=1,
    history_decay=1,
    half_life=None,
    backfill=True,
    hot_by="users",
    hot_window=None,
    hot_weight=0,
)

# The sections of --help. The options that most users need have no section of their own.
DATA_PANEL = "Training data options"
FIT_PANEL = "Fitting options"
NEIGHBOR_PANEL = "Neighbor options"
HAND_SCORING_PANEL = "Hand-scoring options"


@dataclass(frozen=True, kw_only=True)
class ModelSettings(OptionGroup):
    """The settings of a model. Where a value is None, the measure's default applies.

    The order of the fields is the order of the flags in a model's stored `settings`.
    """

    similarity: str = option(
        None,
        parse_text,
        "auto (the default) fits a score to your log. A measure such as cosine, or a .sql file, gives a plain model.",
        metavar="NAME",
        stage="neighbors",
    )
    horizon: str | None = option(None, parse_duration, "The time until the next build, such as 1d.", stage="fit")
    fit_for: str = option(
        "returns",
        make_choice_parser("returns", "visits", "last"),
        "With last, fit for each user's next event, in load order if there are no times. visits equals returns.",
        panel=FIT_PANEL,
        stage="fit",
    )
    trend_half_life: str | None = option(
        None, parse_duration, "The trend's half-life. Default: fitted.", panel=FIT_PANEL, stage="fit"
    )
    signals: tuple[str, ...] = option(
        (),
        parse_texts,
        "An extra signal: a name, or a .sql file.",
        flag="--signal",
        repeatable=True,
        panel=FIT_PANEL,
        stage="fit",
    )
    target: str | None = option(
        None,
        parse_text,
        "The event that lists should lead to, such as purchase.",
        metavar="EVENT",
        stage="feedback",
    )
    params: dict[str, float] = option(
        {},
        make_assignments_parser(parse_number),
        "A parameter of the measure.",
        flag="--param",
        repeatable=True,
        panel=NEIGHBOR_PANEL,
        stage="neighbors",
    )
    k: int | None = option(
        None,
        make_int_parser(1, MAX_K),
        "Neighbors per item. Default: 100, or the measure's.",
        panel=NEIGHBOR_PANEL,
        stage="neighbors",
    )
    normalize: str | None = option(
        None,
        make_choice_parser("none", "sum", "max"),
        "Scale each item's similarities to a sum or maximum of 1. Default: none, or the measure's.",
        panel=HAND_SCORING_PANEL,
        stage="neighbors",
    )
    value: str | None = option(
        None,
        make_choice_parser("binary", "rating", "weight", "log_weight"),
        "The value of a user-item pair. Default: binary, or rating if the model needs it.",
        panel=HAND_SCORING_PANEL,
        stage="feedback",
    )
    by: str = option(
        "item",
        make_choice_parser("item", "user"),
        "Item-based or user-based.",
        panel=HAND_SCORING_PANEL,
        stage="feedback",
    )
    together: str = option(
        "user",
        make_choice_parser("user", "basket"),
        'What links two items. basket gives "bought together".',
        stage="neighbors",
    )
    neighborhood: str = option(
        "source",
        make_choice_parser("source", "target", "rated"),
        "Keep the top K of each history item, of each candidate, or of the user's rated items.",
        panel=HAND_SCORING_PANEL,
        stage="neighbors",
    )
    scoring: str | None = option(
        None,
        make_choice_parser("sum", "mean", "centered", "baseline"),
        "How neighbors are combined. Default: sum, or mean with --neighborhood rated.",
        panel=HAND_SCORING_PANEL,
        stage="neighbors",
    )
    text_neighbors: bool | None = option(
        None,
        parse_bool,
        "Store neighbors by title and categories, for --new. Default: on for auto and text.",
        panel=NEIGHBOR_PANEL,
        stage="text",
    )
    min_support: int = option(
        1, make_int_parser(1), "Minimum shared users of a pair.", panel=NEIGHBOR_PANEL, stage="neighbors"
    )
    min_similarity: float = option(
        0.0, make_number_parser(0, 1e38), "Minimum similarity to keep.", panel=NEIGHBOR_PANEL, stage="neighbors"
    )
    min_neighbors: int = option(
        1, make_int_parser(1), "Minimum neighbors behind a score.", panel=HAND_SCORING_PANEL, stage="scoring"
    )
    similarity_power: float = option(
        1.0,
        make_number_parser(0, 8, exclusive_minimum=True),
        "An exponent for the similarities.",
        panel=HAND_SCORING_PANEL,
        stage="neighbors",
    )
    events: str = option(
        "all",
        make_choice_parser("all", "ratings", "clicks"),
        "The events to train on.",
        panel=DATA_PANEL,
        stage="feedback",
    )
    event_weight: dict[str, float] = option(
        {},
        make_assignments_parser(parse_number),
        "The weight of an event type, such as buy=5.",
        repeatable=True,
        panel=DATA_PANEL,
        stage="feedback",
    )
    min_rating: float | str | None = option(
        None,
        parse_rating_or_none,
        "The lowest positive rating. Default: the scale's midpoint, or none with --value rating.",
        accepts_none=True,
        panel=DATA_PANEL,
        stage="feedback",
    )
    rating_scale: tuple[float, float] | None = option(
        None, parse_rating_scale, "The rating scale. Default: inferred.", panel=DATA_PANEL, stage="feedback"
    )
    max_user_items: int = option(
        10_000,
        make_int_parser(1),
        "Train on at most this many of a user's latest items.",
        panel=DATA_PANEL,
        stage="feedback",
    )
    history_decay: float = option(
        1.0,
        make_number_parser(0, 1, exclusive_minimum=True),
        "The weight of a history item relative to the next.",
        panel=HAND_SCORING_PANEL,
        stage="scoring",
    )
    half_life: str | None = option(
        None, parse_duration, "The half-life of history items, such as 30d.", panel=HAND_SCORING_PANEL, stage="scoring"
    )
    train_window: str | None = option(
        None, parse_duration, "Train on only this much recent time.", panel=DATA_PANEL, stage="feedback"
    )
    as_of: str | None = option(
        None,
        parse_datetime,
        "Ignore later events, and measure ages from here.",
        panel=DATA_PANEL,
        stage="feedback",
    )
    backfill: bool = option(
        True, parse_bool, "Fill short lists with popular items.", panel=HAND_SCORING_PANEL, stage="scoring"
    )
    hot_by: str = option(
        "users",
        make_choice_parser("users", "events"),
        "What popularity counts.",
        panel=HAND_SCORING_PANEL,
        stage="hot",
    )
    hot_window: str | None = option(
        None, parse_duration, "Count popularity over this much time.", panel=HAND_SCORING_PANEL, stage="hot"
    )
    hot_weight: float = option(
        0.0,
        make_number_parser(0, 1e9),
        "The weight of popularity in the score.",
        panel=HAND_SCORING_PANEL,
        stage="scoring",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        plain_options = find_plain_model_options(vars(self))
        is_similarity_implied = self.similarity is None
        if is_similarity_implied:
            object.__setattr__(self, "similarity", "balanced" if plain_options else AUTO)
        similarity = Option("similarity", self.similarity)
        if self.is_auto and plain_options:
            raise OptionError(
                t"{plain_options[0]} applies only to a plain model, and {similarity} requests the fitted score. "
                t"Remove one of them, or use {Option('similarity', 'balanced')}."
            )
        if not self.is_auto and self.fit_only_option:
            cause = plain_options[0] if is_similarity_implied else similarity
            raise OptionError(
                t"{self.fit_only_option} applies only to the fitted score, and {cause} gives a plain model."
            )

    @property
    def click_value(self) -> str:
        """The default of `value` where no ratings are compared or averaged."""
        return "weight" if self.event_weight else "binary"

    @property
    def is_auto(self) -> bool:
        return self.similarity == AUTO

    @property
    def fit_only_option(self) -> Option | None:
        """The first option that is set and that only the fit reads."""
        for option_field in fields(self):
            if option_field.metadata["stage"] == "fit" and getattr(self, option_field.name) != option_field.default:
                return get_option_reference(option_field)
        return None

    @property
    def requires_timestamps(self) -> bool:
        return bool(self.uses_reference_time or self.horizon or self.trend_half_life or self.fit_for == "visits")

    @property
    def uses_reference_time(self) -> bool:
        """Whether an option measures time back from the end of the data."""
        return bool(self.half_life or self.train_window or self.as_of or self.hot_window)

    @property
    def predicts_ratings(self) -> bool:
        return self.scoring != "sum"

    def find_changed_stages(self, other: ModelSettings) -> set[str]:
        """The build stages of the options in which `other` differs."""
        return {
            option_field.metadata["stage"]
            for option_field in fields(self)
            if getattr(self, option_field.name) != getattr(other, option_field.name)
        }

    def __str__(self) -> str:
        if not self.is_auto:
            return self.format_command_line()
        value = None if self.value == self.click_value else self.value
        return replace(self, normalize=None, value=value, scoring=None).format_command_line()


def find_plain_model_options(options: Mapping[str, Any]) -> list[Option]:
    """The options among the parsed `options` that require a plain model.

    Without a `similarity`, that includes any value of an option whose default comes from the measure.
    """
    plain_options = []
    for option_field in fields(ModelSettings):
        name = option_field.name
        value = options.get(name)
        if name not in FITTED_VALUES or value is None:
            continue
        is_weighted = name == "value" and value == "weight" and options.get("event_weight")
        suits_fit = value == FITTED_VALUES[name] or is_weighted
        overrides_measure = options.get("similarity") is None and option_field.default is None
        if overrides_measure or not suits_fit:
            plain_options.append(get_option_reference(option_field))
    return plain_options


def parse_option_names(value: str | Iterable[str]) -> tuple[str, ...]:
    """OPTION"""
    keyword_by_spelling = {
        spelling: option_field.name
        for option_field in fields(ModelSettings)
        if option_field.name != "similarity"
        for spelling in (option_field.name, get_flag(option_field).removeprefix("--"))
    }
    spellings = [name.removeprefix("--") for name in parse_texts(value)]
    for spelling in spellings:
        if spelling not in keyword_by_spelling:
            examples = get_close_matches(spelling, keyword_by_spelling, 1) or ["half-life"]
            raise ValueError(f"expected a model option other than similarity, such as {examples[0]}")
    return tuple(keyword_by_spelling[spelling] for spelling in spellings)


@dataclass(frozen=True, kw_only=True)
class ResetOptions(OptionGroup):
    reset: tuple[str, ...] = option(
        (), parse_option_names, "Restore the default of a stored option, such as half-life.", repeatable=True
    )

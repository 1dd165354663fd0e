"""The options of `evaluate` and `tune`: what is held out, and how it is scored."""

from dataclasses import dataclass
from typing import Any

from itemcf_db.errors import OptionError
from itemcf_db.messages import Option
from itemcf_db.options.base import OptionGroup, option
from itemcf_db.options.parsers import (
    make_choice_parser,
    make_int_parser,
    make_number_parser,
    parse_bool,
    parse_datetime,
    parse_duration,
    parse_rating_or_none,
    parse_text,
)

METRICS = ("ndcg", "precision", "recall", "f1", "hit_rate", "mrr", "map")
TIME_SPLIT_OPTIONS = ("cutoff", "horizon", "replay")

parse_positive_number = make_number_parser(0, exclusive_minimum=True)


def accept_source(value: Any) -> Any:
    """FILE"""
    return value  # The loader validates it.


def parse_share_or_count(value: Any) -> float:
    """SHARE|COUNT"""
    number = parse_positive_number(value)
    if number > 1 and not number.is_integer():
        raise ValueError("expected a fraction up to 1, or an integer count")
    return number


@dataclass(frozen=True, kw_only=True)
class SplitOptions(OptionGroup):
    split: str | None = option(
        None,
        make_choice_parser("time", "random", "last", "kfold", "basket"),
        "How to choose the test events. Default: basket for a basket model, time if events have times, else random.",
    )
    test: Any = option(None, accept_source, "Test on the events of this file, in place of a split.")
    train_share: float | None = option(
        None, make_number_parser(0.01, 0.999), "The fraction of the events to train on. Default: 0.8."
    )
    folds: int | None = option(
        None, make_int_parser(1, 100), "The number of folds. Default: 5 for kfold, and otherwise 1."
    )
    cutoff: str | None = option(None, parse_datetime, "The start of the first test period.")
    horizon: str | None = option(None, parse_duration, "The length of a test period, such as 7d.")
    replay: str | None = option(
        None,
        make_choice_parser("all", "visit"),
        "Predict each test click from the history before it: all clicks, or those that follow another in a visit.",
    )
    target: str | None = option(
        None, parse_text, "Test and build for only this event, such as purchase. Default: the model's.", metavar="EVENT"
    )
    seed: int = option(0, make_int_parser(0), "The random seed of the splits, the samples and the search.")
    relevant_rating: float | str | None = option(
        None,
        parse_rating_or_none,
        "The lowest held-out rating that counts as a hit. Default: the scale's midpoint.",
        accepts_none=True,
    )
    sample_users: float | None = option(None, parse_share_or_count, "Use only this fraction or count of the users.")
    sample_items: float | None = option(None, parse_share_or_count, "Use only this fraction or count of the items.")
    cold: bool = option(True, parse_bool, "Also test the users who have no training events.")
    metric: str = option("ndcg", make_choice_parser(*METRICS), "The metric by which models are compared.")

    def __post_init__(self) -> None:
        super().__post_init__()
        split = Option("split", self.split)
        if self.test is not None:
            for name in ("split", "train_share", "folds", *TIME_SPLIT_OPTIONS):
                if getattr(self, name):
                    raise OptionError(t"{Option('test')} defines the split, so remove {Option(name)}.")
        for name in TIME_SPLIT_OPTIONS:
            supporting_splits = (None, "time") if name == "replay" else (None, "time", "basket")
            if getattr(self, name) and self.split not in supporting_splits:
                raise OptionError(t"{Option(name)} requires {Option('split', 'time')}; got {split}.")
        if self.folds and self.split in ("random", "last"):
            raise OptionError(
                t"{Option('folds')} requires {Option('split', 'kfold')} or {Option('split', 'time')}; got {split}."
            )
        if self.folds == 1 and self.split == "kfold":
            raise OptionError(t"{split} requires {Option('folds')} of 2 or more; got 1.")
        if self.train_share and (self.split in ("last", "kfold") or self.cutoff):
            conflicting = Option("cutoff") if self.cutoff else split
            raise OptionError(
                t"{Option('train_share')} cannot be combined with {conflicting}, which determines the training events."
            )


@dataclass(frozen=True, kw_only=True)
class SearchOptions(OptionGroup):
    trials: int = option(150, make_int_parser(1, 100_000), "The maximum number of settings to try.")
    timeout: float = option(240.0, parse_positive_number, "Start no trial after this many seconds.")

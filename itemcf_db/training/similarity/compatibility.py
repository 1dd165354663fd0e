"""Rejecting model options that are incompatible with each other, or with the measure."""

from collections.abc import Mapping

from itemcf_db.errors import OptionError
from itemcf_db.messages import Option
from itemcf_db.options.model import TEXT, ModelSettings

BY_USER = Option("by", "user")
BY_BASKET = Option("together", "basket")
RATING_VALUE = Option("value", "rating")
RATED_NEIGHBORHOOD = Option("neighborhood", "rated")
SUM_SCORING = Option("scoring", "sum")


def validate_settings(settings: ModelSettings, measure_defaults: Mapping[str, str]) -> None:
    """Validate `settings`, whose defaults are resolved. `measure_defaults` is from the COMMENT of their measure."""
    _validate_rating_options(settings, measure_defaults)
    if settings.by == "user":
        _validate_user_based(settings, measure_defaults)
    if settings.text_neighbors and (settings.by == "user" or settings.neighborhood == "rated"):
        conflict = BY_USER if settings.by == "user" else RATED_NEIGHBORHOOD
        raise OptionError(
            t"{Option('text_neighbors')} applies to lists from items, so it is incompatible with {conflict}."
        )
    if settings.together == "basket":
        _validate_basket_based(settings)
    if settings.similarity in ("ease", "refit"):
        _validate_regression(settings)


def _validate_rating_options(settings: ModelSettings, measure_defaults: Mapping[str, str]) -> None:
    scoring = Option("scoring", settings.scoring)
    value = Option("value", settings.value)
    if measure_defaults.get("value") == "rating" and settings.value == "binary":
        raise OptionError(
            t"{Option('similarity', settings.similarity)} compares ratings, and {value} sets them all to 1. "
            t"Use {RATING_VALUE}."
        )
    if settings.predicts_ratings and settings.value != "rating":
        raise OptionError(t"{scoring} averages ratings, so it requires {RATING_VALUE}; got {value}.")
    if settings.value == "rating" and settings.events == "clicks":
        raise OptionError(t"{RATING_VALUE} requires ratings, and {Option('events', 'clicks')} excludes them.")
    if settings.neighborhood == "rated" and not settings.predicts_ratings:
        raise OptionError(
            t"{RATED_NEIGHBORHOOD} only predicts ratings, so it requires {Option('scoring')} mean, centered or "
            t"baseline; got {scoring}."
        )


def _validate_user_based(settings: ModelSettings, measure_defaults: Mapping[str, str]) -> None:
    if measure_defaults.get("by") == "item":
        raise OptionError(
            t"{Option('similarity', settings.similarity)} is defined only between items, "
            t"so it is incompatible with {BY_USER}."
        )
    if settings.history_decay < 1 or settings.half_life:
        raise OptionError(
            t"{Option('history_decay')} and {Option('half_life')} weight the items of the user's own history, "
            t"which do not contribute to the score under {BY_USER}."
        )


def _validate_basket_based(settings: ModelSettings) -> None:
    if settings.similarity == TEXT:
        raise OptionError(
            t"{Option('similarity', TEXT)} pairs items that share words, so it is incompatible with {BY_BASKET}."
        )
    if settings.by == "user":
        raise OptionError(t"{BY_BASKET} pairs items, so it is incompatible with {BY_USER}.")
    if settings.value == "rating" or settings.events == "ratings":
        cause = RATING_VALUE if settings.value == "rating" else Option("events", "ratings")
        raise OptionError(
            t"Only clicks have baskets, and {cause} reads ratings. "
            t"With {BY_BASKET}, use a measure for clicks, such as balanced or cosine."
        )


def _validate_regression(settings: ModelSettings) -> None:
    similarity = Option("similarity", settings.similarity)
    if settings.predicts_ratings:
        raise OptionError(
            t"{similarity} fits weights that are summed, so it requires {SUM_SCORING}; "
            t"got {Option('scoring', settings.scoring)}."
        )
    if settings.similarity == "ease" and settings.min_support > 1:
        raise OptionError(
            t"{similarity} fits weights over all pairs, "
            t"so it is incompatible with {Option('min_support', settings.min_support)}."
        )
    ridge = settings.params.get("ridge", 1)
    if ridge <= 0:
        raise OptionError(
            t"{similarity} requires ridge > 0 in {Option('params')}, or the regression may have no unique solution; "
            t"got {ridge:g}."
        )

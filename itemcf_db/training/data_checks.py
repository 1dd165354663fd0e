"""Checks for data that would otherwise build without an error and give a wrong model."""

from datetime import datetime, timedelta

from itemcf_db.catalog.records import Model
from itemcf_db.database.executor import Database
from itemcf_db.errors import OptionError
from itemcf_db.messages import Command, Message, Option, join_messages
from itemcf_db.options.base import suggest_name
from itemcf_db.options.model import ModelSettings
from itemcf_db.training import event_types

NON_NEGATIVE_MEASURES = ("tfidf", "bm25", "ease")  # They read a value as a count.
MIN_OUTLIER_GAP = timedelta(days=7)  # An event closer than this to the end of the data is late, not an outlier.


def describe_timestamp_outliers(db: Database, model: Model, end_of_data: datetime) -> list[str]:
    """Return a note on the events that are more than MIN_OUTLIER_GAP after `end_of_data`, if there are any."""
    ((outlier_count, first_date, last_date),) = db.fetch_rows(t"""
        SELECT count(*), min(happened_at)::DATE::VARCHAR, max(happened_at)::DATE::VARCHAR
        FROM {model.schema}.built_events WHERE happened_at > {end_of_data} + {MIN_OUTLIER_GAP}
    """)
    if not outlier_count:
        return []
    dates = first_date if first_date == last_date else f"{first_date} to {last_date}"
    return [
        f"{outlier_count:,} events dated {dates} are much later than the rest, so their timestamps may be wrong. "
        f"Ages and windows are measured from {end_of_data:%Y-%m-%d %H:%M:%S}. If the dates are correct, set --as-of."
    ]


def validate_rating_codes(db: Database, ratings_table: str, settings: ModelSettings) -> None:
    """Reject a rating in `ratings_table` that looks like a code for "not rated", unless `settings` define it."""
    if settings.rating_scale or settings.events == "clicks":
        return
    suspects = db.fetch_rows(t"FROM cf_work.unrated_sentinel({ratings_table:literal})")
    if not suspects:
        return
    code, code_count, lowest, highest = suspects[0]
    if code < lowest and settings.min_rating is not None and settings.value != "rating":
        return  # `min_rating` defines the positive interactions, and nothing else reads the ratings.
    delete_command = Command("sql", f"DELETE FROM ratings WHERE rating = {code:g}", write=True)
    scale_option = Option("rating_scale", f"{min(code, lowest):g}..{max(code, highest):g}")
    rating_kind = "negative rating" if code < 0 else "rating"
    raise OptionError(
        t"{code_count:,} ratings are {code:g}, and the others range from {lowest:g} to {highest:g}, "
        t'so {code:g} looks like a code for "not rated". If it is, delete those rows with {delete_command}; '
        t"load them as clicks if they show interest. "
        t"If it is a real {rating_kind}, set the scale, such as {scale_option}."
    )


def validate_non_negative_values(db: Database, model: Model) -> None:
    """Reject negative values for NON_NEGATIVE_MEASURES. Only a rating can be negative in the training pairs."""
    settings = model.settings
    if settings.similarity not in NON_NEGATIVE_MEASURES or settings.value != "rating":
        return
    ((negative_count, lowest),) = db.fetch_rows(
        t"SELECT count(*), min(value) FROM {model.schema}.training_interactions() WHERE value < 0"
    )
    if negative_count:
        raise OptionError(
            t"{Option('similarity', settings.similarity)} requires values >= 0, and there are negative ratings: "
            t"{negative_count:,}, down to {lowest:g}. Exclude them with {Option('min_rating', 0)}, "
            t"or use {Option('value', 'binary')}, or a measure such as cosine."
        )


def require_positive_interactions(db: Database, model: Model) -> None:
    """Reject a model whose table `item_ranks` counts no positive interaction."""
    if db.has_rows(t"FROM {model.schema}.item_ranks WHERE users > 0"):
        return
    settings = model.settings
    cause = (
        t"No event counts as a like. Check {Option('min_rating', settings.min_rating)} (none counts every rating), "
        t"{Option('rating_scale')}, {Option('events', settings.events)}, "
        t"{Option('train_window', settings.train_window)} and {Option('as_of', settings.as_of)}."
    )
    raise OptionError(join_messages(" ", [cause, *event_types.describe_non_positive_types(db, model)]))


def require_target(target: str, known_types: list[str]) -> None:
    """Reject a `target` that is not among the event types `known_types`."""
    if target in known_types:
        return
    if known_types:
        hint = Message(f"The events are {', '.join(map(repr, known_types[: event_types.MAX_REPORTED_TYPES]))}.")
    else:
        hint = Message(t"Load the clicks with {Option('event_col')}.")
    raise OptionError(
        t"No click has the event {target!r} ({Option('target')}).{suggest_name(target, known_types)} {hint}"
    )

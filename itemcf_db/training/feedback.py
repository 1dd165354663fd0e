"""The feedback stage of a build: what the indexed events mean, and which of them the model trains on."""

import math

from itemcf_db.catalog.model_schema import publish_model
from itemcf_db.catalog.records import Model
from itemcf_db.database.executor import Database
from itemcf_db.errors import InputError, OptionError
from itemcf_db.messages import CLI_STYLE, FILE, Command, Option, join_messages
from itemcf_db.options.model import ModelSettings
from itemcf_db.training import data_checks, event_types, repeated_pairs
from itemcf_db.training.model_tables import qualify_table, store_macro_result
from itemcf_db.training.report import BuildReport

MAX_SIGNAL_EVENT_TYPES = 9  # With a `target`, rarer event types get no signal of their own.
TIME_OPTIONS = ("horizon", "fit_for", "trend_half_life", "half_life", "train_window", "hot_window", "as_of")


def prepare_feedback(db: Database, model: Model, previous_model: Model, report: BuildReport) -> Model:
    """Derive the rating scale, the event types and the reference time, and store the merged and the limited pairs.

    Returns `model` with those statistics, published in place of `previous_model`.
    """
    data_checks.validate_rating_codes(db, qualify_table(model, "built_events"), model.settings)
    model = _resolve_rating_scale(db, model, report)
    report.notes += event_types.describe_unused_weights(db, model)
    model = event_types.cache_signs(db, model)
    # The next queries call the macro `event_sign`, which reads the published constants.
    published_model = publish_model(db, model, previous_model)
    model = model.with_stats(event_kinds=_find_signal_event_types(db, model), now=None)
    model = publish_model(db, _resolve_reference_time(db, model, report), published_model)
    report.notes += [note.render(CLI_STYLE) for note in event_types.describe_non_positive_types(db, model)]
    report.merged_events = repeated_pairs.merge_repeated_pairs(db, model)
    return _store_limited_pairs(db, model, report)


def reuse_feedback(db: Database, model: Model, previous_model: Model, report: BuildReport) -> Model:
    """Publish `model` over the feedback of `previous_model`, which may lack a reference time."""
    publish_model(db, model, previous_model)
    return publish_model(db, _resolve_reference_time(db, model, report), model)


def _resolve_rating_scale(db: Database, model: Model, report: BuildReport) -> Model:
    """Return `model` with its rating scale, and with the threshold from which a rating is a positive interaction."""
    settings = model.settings
    requested_low, requested_high = settings.rating_scale or (None, None)
    events_table = qualify_table(model, "built_events")
    (scale,) = db.fetch_records(t"FROM cf_work.rating_scale({events_table:literal}, {requested_low}, {requested_high})")
    scale_low = scale["rating_low"]
    scale_high = scale["rating_high"]
    like_threshold = _get_like_threshold(settings, scale["midpoint"])
    if scale["lowest"] is None:
        _validate_settings_without_ratings(settings)
    else:
        _validate_rating_range(scale["lowest"], scale["highest"], scale_low, scale_high)
        if like_threshold is not None and settings.events != "clicks":
            report.notes.append(
                f"Ratings from {like_threshold:g} up are likes, on a scale of {scale_low:g} to {scale_high:g}."
            )
    return model.with_stats(
        rating_low=scale_low, rating_high=scale_high, rating_step=scale["rating_step"], like_threshold=like_threshold
    )


def _get_like_threshold(settings: ModelSettings, scale_midpoint: float) -> float | None:
    """Return the lowest rating that is a positive interaction, or None if every rating is one."""
    if settings.min_rating is None:
        return None if settings.value == "rating" else scale_midpoint
    return None if settings.min_rating == "none" else float(settings.min_rating)


def _validate_settings_without_ratings(settings: ModelSettings) -> None:
    if settings.value != "rating" and settings.events != "ratings":
        return
    cause = Option("value", "rating") if settings.value == "rating" else Option("events", "ratings")
    raise OptionError(
        t"{Option('similarity', settings.similarity)} with {cause} requires ratings, and the database has only clicks. "
        t"Run {Command('load', 'ratings', FILE)}, or use a measure for clicks, such as balanced or cosine."
    )


def _validate_rating_range(min_rating: float, max_rating: float, scale_low: float, scale_high: float) -> None:
    if not math.isfinite(max_rating - min_rating):
        delete_command = Command("sql", "DELETE FROM ratings WHERE NOT isfinite(rating)", write=True)
        raise InputError(t"Some ratings are NaN or infinite. Delete them with {delete_command}.")
    if min_rating < scale_low or max_rating > scale_high:
        scale_option = Option("rating_scale", f"{scale_low:g}..{scale_high:g}")
        raise OptionError(t"The ratings range from {min_rating:g} to {max_rating:g}, outside {scale_option}.")


def _find_signal_event_types(db: Database, model: Model) -> list[str]:
    """Return the `target` and then the most frequent other positive event types, or nothing without a `target`."""
    target = model.settings.target
    if not target:
        return []
    rows = db.fetch_rows(t"""
        SELECT event FROM {model.schema}.built_events WHERE event NOT NULL
        GROUP BY event HAVING {model.schema}.event_sign(event) > 0
        ORDER BY event <> {target}, count(*) DESC, event
    """)
    positive_types = [event_type for (event_type,) in rows]
    data_checks.require_target(target, positive_types)
    return positive_types[:MAX_SIGNAL_EVENT_TYPES]


def _resolve_reference_time(db: Database, model: Model, report: BuildReport) -> Model:
    """Return `model` with `stats.now`, the time from which ages and windows are measured, if its settings read it."""
    settings = model.settings
    reads_time = settings.uses_reference_time or settings.is_auto
    is_missing = reads_time and not model.stats.now
    if not settings.as_of and not is_missing:
        return model

    interactions = t"FROM {model.schema}.built_events WHERE {model.schema}.event_sign(event) <> 0"
    if not db.has_rows(t"{interactions} AND happened_at IS NOT NULL"):
        if settings.requires_timestamps:
            raise OptionError(
                t"The options {join_messages(', ', map(Option, TIME_OPTIONS))} require timestamps, and no event has "
                t"one. Load the events with {Option('time_col')}."
            )
        return model
    if settings.as_of:
        return model.with_stats(now=settings.as_of)

    end_of_data = db.fetch_value(t"""
        WITH cf_interactions AS NOT MATERIALIZED ({interactions}) FROM cf_work.end_of_data('cf_interactions')
    """)
    report.notes += data_checks.describe_timestamp_outliers(db, model, end_of_data)
    return model.with_stats(now=end_of_data.isoformat())


def _store_limited_pairs(db: Database, model: Model, report: BuildReport) -> Model:
    """Store the training pairs separately if `max_user_items`, `train_window` or `as_of` excludes any."""
    report.capped_users = _count_capped_users(db, model)
    is_limited = bool(report.capped_users or model.settings.train_window or model.settings.as_of)
    store_macro_result(db, model, "limited_pairs", t"limit_pairs()", enabled=is_limited)
    return publish_model(db, model.with_stats(is_limited=is_limited, has_biases=False), model)


def _count_capped_users(db: Database, model: Model) -> int:
    max_items = model.settings.max_user_items
    heavy_users = t"FROM {model.schema}.user_keys WHERE events > {max_items}"
    if not db.has_rows(heavy_users):
        return 0
    capped_users = t"""
        SELECT user_key FROM {model.schema}.built_events SEMI JOIN ({heavy_users}) USING (user_key)
        GROUP BY user_key HAVING count(DISTINCT item_key) > {max_items}
    """
    return int(db.fetch_value(t"SELECT count(*) FROM ({capped_users})"))

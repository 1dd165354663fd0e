"""A model's settings and statistics as constant macros, such as `cf_model.k()`, through which SQL reads them."""

from datetime import datetime
from string.templatelib import Template

from itemcf_db.catalog.records import Model
from itemcf_db.catalog.sql_files import LATE_BINDING_PARAMETER
from itemcf_db.database.quoting import Sql, render_sql
from itemcf_db.options.parsers import parse_timedelta

# These fields of ModelSettings and BuildStats become constants of the same name and value.
SETTINGS_FIELDS = (
    *("k", "normalize", "value", "by", "neighborhood", "scoring", "min_support", "min_neighbors", "similarity_power"),
    *("events", "max_user_items", "history_decay", "backfill", "hot_by", "hot_weight", "target", "fit_for"),
)
STATS_FIELDS = (
    *("is_fitted", "base_signal", "trend_half_life", "fresh_seconds", "bucket_seconds"),
    *("has_session_weights", "merges_ties", "last_dated_arrival"),
    *("has_biases", "has_text", "last_load_id", "item_count"),
)
# These fields of BuildStats describe the rating scale. Each maps to its column of cf_work.rating_scale.
RATING_SCALE_COLUMNS = frozendict(
    rating_low="rating_low", rating_high="rating_high", rating_step="rating_step", like_threshold="midpoint"
)


def render_constant_definitions(model: Model) -> dict[str, Sql]:
    """Return the CREATE statement of each constant of `model`, by the constant's name."""
    create = render_sql(t"CREATE OR REPLACE MACRO {model.schema}")
    definitions = {
        name: render_sql(t"{create}.{name:id}() AS {expression};")
        for name, expression in _build_expressions(model).items()
    }
    for name, column in RATING_SCALE_COLUMNS.items():
        definitions[name] = render_sql(t"{create}.{name:id}{_build_rating_scale_macro(model, name, column)};")
    return definitions


def _build_expressions(model: Model) -> dict[str, Template]:
    settings = model.settings
    stats = model.stats
    values = {name: getattr(settings, name) for name in SETTINGS_FIELDS}
    values |= {name: getattr(stats, name) for name in STATS_FIELDS}
    values |= {
        "is_built": bool(model.built_at),
        "has_event_signs": stats.event_signs is not None or not model.built_at,
        "is_top_k_per_source": settings.neighborhood == "source" or settings.by == "user",
        "half_life": parse_timedelta(settings.half_life).total_seconds() if settings.half_life else 0,
    }
    return {name: t"{value:literal}" for name, value in values.items()} | {
        "event_kinds": t"{stats.event_kinds}::VARCHAR[]",
        "event_weight": t"{settings.event_weight}::MAP(VARCHAR, DOUBLE)",
        "cached_positive_events": t"{_list_events_with_sign(model, 1)}::VARCHAR[]",
        "cached_impressions": t"{_list_events_with_sign(model, 0)}::VARCHAR[]",
        "train_window": _format_interval(settings.train_window),
        "hot_window": _format_interval(settings.hot_window),
        "as_of": _format_timestamp(settings.as_of),
        "now": _format_timestamp(stats.now),
    }


def _build_rating_scale_macro(model: Model, name: str, column: str) -> Template:
    """Return the parameter list and the body of the constant `name`."""
    if model.built_at:
        return t"() AS {getattr(model.stats, name)}::DOUBLE"
    # Before a build, `feedback` and `co_ratings` compute the scale in each query. A macro that reads a table is
    # bound late, as in `format_late_bound_macro`.
    parameter = Sql(LATE_BINDING_PARAMETER)
    query = t"SELECT {column:id} FROM cf_work.rating_scale('ratings')"
    return t"({parameter} := 'cf_scale') AS (WITH cf_scale AS ({query}) FROM query_table({parameter}))"


def _list_events_with_sign(model: Model, sign: int) -> list[str]:
    return [event for event, event_sign in (model.stats.event_signs or {}).items() if event_sign == sign]


def _format_interval(duration: str | None) -> Template:
    interval = parse_timedelta(duration) if duration else None
    return t"{interval}::INTERVAL"


def _format_timestamp(iso_text: str | None) -> Template:
    timestamp = datetime.fromisoformat(iso_text) if iso_text else None
    return t"{timestamp}::TIMESTAMP"

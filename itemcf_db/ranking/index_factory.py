"""Creates a model's index, and estimates its memory. NumPy and Numba are imported only when an index is created."""

from itemcf_db.catalog.records import Model
from itemcf_db.database.executor import Database
from itemcf_db.progress import log
lazy from itemcf_db.engine.plan_parser import UnsupportedQueryError
lazy from itemcf_db.ranking.model_index import ModelIndex

# Peak memory, which is reached while the rows are fetched.
BYTES_PER_FETCHED_EVENT = 64
BYTES_PER_FETCHED_EDGE = 28
BYTES_PER_FETCHED_ITEM = 200

# What a serving index adds. Ids and titles are Python objects.
BYTES_PER_HISTORY_ENTRY = 5
BYTES_PER_HISTORY_VALUE = 8
FITTED_HISTORY_VALUE_COUNT = 4  # The age, the event count, the step and the session flag.
BYTES_PER_SERVED_USER = 200
BYTES_PER_SERVED_ITEM = 300


def create_index(db: Database, model: Model) -> ModelIndex | None:
    """Return None if no kernel can be derived from the model's SQL. The caller then uses the SQL backend."""
    try:
        return ModelIndex(db, model)
    except UnsupportedQueryError as error:
        log.warning("Lists are computed by the slower sql engine, because %s.", error)
        return None


def count_edges(db: Database, model: Model) -> int:
    """Count the neighbor edges that an index of `model` holds."""
    edges = t"signal_edges()" if model.stats.is_fitted else t"neighbor_edges()"
    return int(db.fetch_value(t"SELECT count(*) FROM {model.schema}.{edges}"))


def estimate_index_bytes(model: Model, edge_count: int) -> int:
    """Estimate the peak memory of a `ModelIndex`. In a user-based model, each event is an edge."""
    if model.settings.by == "user":
        edge_count = model.stats.event_count
    return edge_count * BYTES_PER_FETCHED_EDGE + model.stats.item_count * BYTES_PER_FETCHED_ITEM


def estimate_serving_bytes(model: Model, edge_count: int, with_repeats: bool) -> int:
    """Estimate the peak memory of a `ServingIndex`, which adds every user's history to the `ModelIndex`."""
    stats = model.stats
    settings = model.settings
    optional_values = (settings.value != "binary", bool(settings.half_life), settings.by == "user", with_repeats)
    values_per_event = sum(optional_values) + (FITTED_HISTORY_VALUE_COUNT if stats.is_fitted else 0)
    return (
        estimate_index_bytes(model, edge_count)
        + stats.event_count * (BYTES_PER_HISTORY_ENTRY + values_per_event * BYTES_PER_HISTORY_VALUE)
        + stats.user_count * BYTES_PER_SERVED_USER
        + stats.item_count * BYTES_PER_SERVED_ITEM
    )

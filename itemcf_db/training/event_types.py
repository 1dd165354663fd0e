"""The event types of a log, and their signs: 1 for a positive interaction, 0 for an impression, -1 for a negative."""

from itemcf_db.catalog.records import Model
from itemcf_db.database.executor import Database
from itemcf_db.messages import Message, Option

MAX_CACHED_SIGNS = 16  # A lookup in the cache is linear in its size.
MAX_REPORTED_TYPES = 10
SIGN_EFFECTS = frozendict(
    {
        0: "Impressions are not likes, and do not mark an item as seen",
        -1: "Negative events are not likes, and cancel the user's earlier events with the item",
    }
)


def cache_signs(db: Database, model: Model) -> Model:
    """Return `model` with the default signs of its most frequent event types."""
    rows = db.fetch_rows(t"""
        SELECT event, cf_work.default_event_sign(event) FROM {model.schema}.built_events WHERE event IS NOT NULL
        GROUP BY event ORDER BY count(*) DESC, event LIMIT {MAX_CACHED_SIGNS}
    """)
    return model.with_stats(event_signs=dict(rows))


def describe_unused_weights(db: Database, model: Model) -> list[str]:
    """Return one note for each entry of `event_weight` whose event type does not occur."""
    return [
        f"No click has the event {event_type!r}, so its --event-weight has no effect."
        for event_type in model.settings.event_weight
        if not db.has_rows(t"FROM {model.schema}.built_events WHERE event = {event_type}")
    ]


def describe_non_positive_types(db: Database, model: Model) -> list[Message]:
    """Return one note for the impressions that `model` reads, and one for its negative events."""
    events_table = t"clicks" if model.settings.together == "basket" else t"{model.schema}.built_events"
    rows = db.fetch_rows(t"""
        SELECT {model.schema}.event_sign(event) AS event_sign,
            list((event, event_count) ORDER BY event_count DESC, event)
        FROM (SELECT event, count(*) AS event_count FROM {events_table} GROUP BY event)
        WHERE event_sign < 1 GROUP BY event_sign ORDER BY event_sign DESC
    """)
    return [
        Message(
            t"{SIGN_EFFECTS[sign]}: {_format_event_counts(event_counts)}. "
            t"To count one as a like, set its {Option('event_weight')}."
        )
        for sign, event_counts in rows
    ]


def _format_event_counts(event_counts: list[tuple[str, int]]) -> str:
    entries = [f"{event_type!r} ({event_count:,})" for event_type, event_count in event_counts[:MAX_REPORTED_TYPES]]
    if len(event_counts) > MAX_REPORTED_TYPES:
        entries.append(f"and {len(event_counts) - MAX_REPORTED_TYPES:,} more")
    return ", ".join(entries)

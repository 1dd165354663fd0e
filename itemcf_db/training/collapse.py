"""Detecting a collapsed model: one that has lost most of the previous model's events or neighbors."""

from dataclasses import dataclass
from typing import NamedTuple

from itemcf_db.catalog.records import Model
from itemcf_db.database.executor import Database

MIN_RETAINED_SHARE = 0.5
NEIGHBOR_STAGES = frozenset({"feedback", "neighbors"})  # Options of these stages can change the number of neighbors.


@dataclass(frozen=True)
class ModelSize:
    model: Model
    neighbor_count: int
    event_counts: dict[str, int]  # By event type. The empty string is the key of events without a type.


class _CountChange(NamedTuple):
    label: str
    old_count: int
    new_count: int

    @property
    def has_collapsed(self) -> bool:
        return self.new_count < MIN_RETAINED_SHARE * self.old_count


def measure_size(db: Database, model: Model) -> ModelSize:
    event_counts = db.fetch_rows(t"SELECT coalesce(event, ''), count(*) FROM {model.schema}.built_events GROUP BY ALL")
    neighbor_count = db.fetch_value(t"SELECT count(*) FROM {model.schema}.top_neighbors")
    return ModelSize(model, neighbor_count, dict(event_counts))


def describe_losses(db: Database, old_size: ModelSize, new_model: Model) -> list[str]:
    """Return one sentence for each count that has collapsed. A count that changed settings can lower is skipped."""
    old_model = old_size.model
    new_size = measure_size(db, new_model)
    events = _CountChange(
        "events", _count_positive_events(db, old_size, new_model), _count_positive_events(db, new_size, new_model)
    )
    neighbors = _CountChange("neighbors", old_size.neighbor_count, new_size.neighbor_count)

    changed_stages = new_model.settings.find_changed_stages(old_model.settings)
    if old_model.stats.event_signs is None and events.old_count < old_model.stats.event_count:
        changed_stages.add("feedback")  # The old model counted impressions and negative events as positive.

    changes = [events]
    if not changed_stages & NEIGHBOR_STAGES:
        changes.append(neighbors)
    elif neighbors.has_collapsed:  # The settings may be the cause.
        changes += _compare_neighbor_inputs(old_model, new_model, changed_stages)
    return [
        f"The new model has {change.new_count:,} {change.label}, and the old one had {change.old_count:,}."
        for change in changes
        if change.has_collapsed
    ]


def _compare_neighbor_inputs(old_model: Model, new_model: Model, changed_stages: set[str]) -> list[_CountChange]:
    """Compare the counts that neighbors are computed from, where the changed settings cannot affect them."""
    old_stats = old_model.stats
    new_stats = new_model.stats
    if old_model.settings.together == new_model.settings.together == "basket":
        if "feedback" in changed_stages:
            return []
        return [_CountChange("items in baskets", old_stats.feature_pair_count, new_stats.feature_pair_count)]
    if new_stats.user_count <= old_stats.user_count:
        return []
    old_count = old_stats.event_count - old_stats.user_count
    new_count = new_stats.event_count - new_stats.user_count
    return [_CountChange("events beyond each user's first", old_count, new_count)]


def _count_positive_events(db: Database, size: ModelSize, model: Model) -> int:
    """Count the events of `size` whose type is positive in `model`."""
    return int(
        db.fetch_value(t"""
            SELECT coalesce(sum(entry.value), 0)
            FROM (SELECT unnest(map_entries({size.event_counts}::MAP(VARCHAR, BIGINT))) AS entry)
            WHERE {model.schema}.event_sign(entry.key) > 0
        """)
    )

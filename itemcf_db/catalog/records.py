"""The records that describe a model: its name, its settings and the statistics of its build."""

import re
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from itemcf_db.catalog.sql_files import MODEL_SCHEMA, SqlFile, generate_history_signals_file, select_model_files
from itemcf_db.database.quoting import Sql, render_sql
from itemcf_db.options.model import ModelSettings

DEFAULT_MODEL = "default"
# The settings that SQL sees before the first build.
UNBUILT_SETTINGS = ModelSettings(similarity="balanced", k=100, normalize="none", value="binary", scoring="sum")
# The fields of BuildStats that the fit sets.
FIT_STATS = (
    *("is_fitted", "history_signals", "trend_half_life", "fresh_seconds", "bucket_seconds"),
    *("has_session_weights", "merges_ties", "last_dated_arrival"),
)
RESERVED_PREFIX = "cf_"
RESERVED_NAMES = frozenset(("main", "temp", "system", "memory", "information_schema", "pg_catalog"))


@dataclass(frozen=True)
class BuildStats:
    """What a build derived from the data. The field names are the keys of the stored JSON."""

    last_load_id: int = 0  # Events with a higher load_id were loaded after the build. 0 means that any may have been.
    event_count: int = 0
    user_count: int = 0
    item_count: int = 0  # All items that have a key, including the catalog's `eventless_item_count`.
    eventless_item_count: int = 0
    has_integer_user_ids: bool = False
    has_integer_item_ids: bool = False
    rating_low: float = 1.0
    rating_high: float = 5.0
    rating_step: float = 1.0
    like_threshold: float | None = None
    now: str | None = None  # The reference time for windows and decay, in ISO 8601.
    is_limited: bool = False  # Whether a time window or the cap per user excludes some pairs from training.
    has_biases: bool = False
    feature_count: int = 0  # The number of keys in the table `features`. 0 if items co-occur through users.
    feature_pair_count: int = 0
    has_words: bool = False  # Whether the features are words, which carry weights.
    has_text: bool = False  # Whether the cold-start items are stored, with their text neighbors.
    event_kinds: list[str] = field(default_factory=list)  # The `target` event type, then the most frequent others.
    # The default signs of the most frequent event types. None in formats 1 and 2, where every type is positive.
    event_signs: dict[str, int] | None = None
    is_fitted: bool = False
    is_validation_run: bool = False  # Whether the fit is evaluating the model on a fold. Never true when saved.
    history_signals: list[str] = field(default_factory=list)
    trend_half_life: float = 0  # In seconds. This and `fresh_seconds` are 0 without a fit or without timestamps.
    fresh_seconds: float = 0
    bucket_seconds: float = 0  # The width of a time bucket in the neighbor table `time`.
    has_session_weights: bool = False  # Whether a session is scored with other weights than a returning user.
    merges_ties: bool = False  # Whether a user's events with one timestamp are one step.
    last_dated_arrival: int = 0  # In a fitted model, undated events with a lower `arrival` are the oldest.

    @property
    def base_signal(self) -> str | None:
        """The item signal that the fit starts from, and that is its baseline."""
        if not self.is_fitted:
            return None
        return "trend" if self.trend_half_life else "popularity"

    def without_fit(self) -> BuildStats:
        defaults = BuildStats()
        return replace(self, **{name: getattr(defaults, name) for name in FIT_STATS})


@dataclass(frozen=True)
class Model:
    """A row of cf_work.built_models. `built_at` is None for a model that has not been built."""

    name: str = DEFAULT_MODEL
    settings: ModelSettings = UNBUILT_SETTINGS
    stats: BuildStats = field(default_factory=BuildStats)
    built_at: datetime | None = None
    build_id: int = 0  # The build's number in the view `builds`, or 0 if that view does not have it.

    @property
    def is_default(self) -> bool:
        return self.name == DEFAULT_MODEL

    @property
    def schema_name(self) -> str:
        """The unquoted name of `schema`."""
        return MODEL_SCHEMA if self.is_default else self.name

    @property
    def schema(self) -> Sql:
        """The schema of the model's tables, constants and internal macros."""
        return Sql(MODEL_SCHEMA) if self.is_default else render_sql(t"{self.name:id}")

    @property
    def public_schema(self) -> Sql:
        """The schema of `recommend`, `neighbors` and the model's other public names."""
        return Sql("main") if self.is_default else self.schema

    @property
    def files(self) -> dict[str, SqlFile]:
        """The model's SQL files, by the name that each defines."""
        # Each key is a subdirectory of sql/variants.
        is_variant_active = {
            "limited": self.stats.is_limited,
            "averaged": self.settings.predicts_ratings,
            "by_user": self.settings.by == "user",
            "by_feature": self.stats.feature_count > 0,
            "fitted": self.stats.is_fitted,
            "validation": self.stats.is_validation_run,
            "unbuilt": not self.built_at,
        }
        variants = tuple(variant for variant, is_active in is_variant_active.items() if is_active)
        files = dict(select_model_files(variants))
        if self.stats.is_fitted:
            generated = generate_history_signals_file(tuple(self.stats.history_signals), tuple(self.stats.event_kinds))
            files[generated.name] = generated
        return files

    def with_stats(self, **changes: Any) -> Model:
        return replace(self, stats=replace(self.stats, **changes))


def parse_model_name(value: str) -> str:
    name = str(value).lower()
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,62}", name):
        raise ValueError("expected at most 63 letters, digits and underscores, starting with a letter")
    if name.startswith(RESERVED_PREFIX) or name in RESERVED_NAMES:
        raise ValueError("that name is reserved")
    return name

"""Migrates the stored tables of an earlier format to the current one. The caller holds the transaction."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from string.templatelib import Template
from typing import Any

from itemcf_db.catalog import models
from itemcf_db.catalog.model_schema import list_objects
from itemcf_db.catalog.records import DEFAULT_MODEL, BuildStats, Model
from itemcf_db.catalog.sql_files import list_shared_files
from itemcf_db.database.executor import Database
from itemcf_db.options.model import ModelSettings

# Format 3 renamed these. Each maps the name in formats 1 and 2 to the current one.
RENAMED_STATS = frozendict(
    last_load="last_load_id",
    events="event_count",
    users="user_count",
    items="item_count",
    eventless_items="eventless_item_count",
    integer_users="has_integer_user_ids",
    integer_items="has_integer_item_ids",
    like_from="like_threshold",
    features="feature_count",
    feature_pairs="feature_pair_count",
    is_rehearsal="is_validation_run",
    vote_signals="history_signals",
    fresh_for="fresh_seconds",
    slot_seconds="bucket_seconds",
)
RENAMED_TABLES = frozendict(nearest="top_neighbors", signal_nearest="signal_neighbors", newcomers="cold_start_items")
RENAMED_COLUMNS = frozendict(
    owner_key="query_key",
    other_key="neighbor_key",
    hot_place="hot_position",
    cold_place="cold_position",
    promise="cold_start_prior",
)
# The macros that format 2 installed in the schema of a named model, and that format 3 does not have.
OBSOLETE_MACROS = frozenset(
    """
    activity begun_visits chosen_votes contributions copy_is_true find_newcomers foretold fresh_for hot_candidates
    item_likes item_parts last_load last_steps later_likes lead_signal like_from liked_history links lists
    near_candidates new_candidates new_links new_votes one_user penalize periods plain_lists prospects ranked_nearest
    rating_links rating_votes repeats require sides signal_links source_owns strengths strong_weights strongest_votes
    supported text_nearest time_links traffic training under_caps user_likes vary vote_signals voted_pairs voters
    votes weigh with_likes with_new with_visit learned_pairs slot_seconds time_slot
    """.split()  # noqa: SIM905
)


@contextmanager
def migrate(db: Database, format_version: int) -> Iterator[None]:
    """Migrate from `format_version`. The block must install this release's SQL.

    That SQL requires the migrated tables, and is in turn required to fill the new ones.
    """
    if format_version == 1:
        _migrate_format_1_tables(db)
    elif format_version == 2:
        _rename_format_2_stats(db)
    if format_version <= 2:
        db.execute("ALTER TABLE cf_work.loads RENAME stamp TO file_signature")
        for name in {DEFAULT_MODEL, *(model.name for model in models.read_models(db))}:
            _migrate_model_schema(db, Model(name))
    if format_version == 2:
        stored_models = {DEFAULT_MODEL: Model()} | {model.name: model for model in models.read_models(db)}
        for model in stored_models.values():
            _add_weight_sets(db, model)
    db.execute("ALTER TABLE clicks ADD COLUMN IF NOT EXISTS revenue DOUBLE")
    yield
    if format_version == 1:  # Format 1 computed the user-independent item scores in each query.
        db.execute("INSERT INTO cf_model.item_scores FROM cf_model.score_items() ORDER BY hot_position")


def _parse_old_stats(stats_json: str) -> BuildStats:
    stats = json.loads(stats_json)
    stats.pop("appended_events", None)
    return BuildStats(**{RENAMED_STATS.get(name, name): value for name, value in stats.items()})


def _rename_format_2_stats(db: Database) -> None:
    stored_models = db.fetch_rows("SELECT name, options, facts, built_at FROM cf_work.built_models")
    db.execute("DROP TABLE cf_work.built_models")
    _store_models(db, stored_models)
    db.execute("""
        UPDATE cf_work.built_models
        SET build_id = (
            SELECT coalesce(max(build), 0) FROM cf_work.build_log WHERE model = name AND status <> 'refused'
        )
    """)


def _store_models(db: Database, stored_models: list[tuple[Any, ...]]) -> None:
    """Create cf_work.built_models from `stored_models`: rows of name, settings JSON, stats JSON and build time."""
    db.execute(next(file.text for file in list_shared_files() if file.name == "cf_work.built_models"))
    for name, settings_json, stats_json, built_at in stored_models:
        settings = ModelSettings(**json.loads(settings_json))
        models.save_model(db, Model(name, settings, _parse_old_stats(stats_json), built_at))


def _migrate_model_schema(db: Database, model: Model) -> None:
    """Drop the obsolete macros of `model`, and rename its tables and their columns."""
    for entry in list_objects(db, model.schema_name):
        qualified_name = t"{model.schema}.{entry.name:id}"
        if entry.is_macro and entry.name in OBSOLETE_MACROS:
            db.execute(t"DROP {entry.kind} {qualified_name}")
        elif entry.kind == "TABLE" and entry.name == "item_scores":
            _rename_columns(db, qualified_name)
        elif entry.kind == "TABLE" and entry.name in RENAMED_TABLES:
            _rename_columns(db, qualified_name)
            db.execute(t"ALTER TABLE {qualified_name} RENAME TO {RENAMED_TABLES[entry.name]:id}")


def _add_weight_sets(db: Database, model: Model) -> None:
    """In format 2, a session had the weights of a returning user, and a new user had the base signal alone."""
    db.execute(t"""
        CREATE OR REPLACE TABLE {model.schema}.signal_weights AS
        SELECT *, weight AS session_weight, coalesce(name = {model.stats.base_signal}, false)::DOUBLE AS new_user_weight
        FROM {model.schema}.signal_weights;
        CREATE OR REPLACE TABLE {model.schema}.item_scores AS
        SELECT *, item_term AS session_term, hot_score AS session_score, hot_position AS session_position
        FROM {model.schema}.item_scores;
    """)


def _rename_columns(db: Database, table: Template) -> None:
    for column, *_ in db.fetch_rows(t"DESCRIBE {table}"):
        if column in RENAMED_COLUMNS:
            db.execute(t"ALTER TABLE {table} RENAME {column:id} TO {RENAMED_COLUMNS[column]:id}")


def _migrate_format_1_tables(db: Database) -> None:
    """Format 1 had one model, no baskets and no anonymous clicks."""
    _store_models(db, db.fetch_rows(t"SELECT {DEFAULT_MODEL}, * FROM cf_model.last_build"))
    db.execute("""
        DROP TABLE cf_model.last_build;
        ALTER VIEW cf_model.keyed_events RENAME TO built_events;
        ALTER TABLE cf_model.merged_pairs ADD COLUMN kinds INTEGER DEFAULT 1;
        ALTER TABLE cf_model.limited_pairs ADD COLUMN kinds INTEGER DEFAULT 1;
        ALTER TABLE evaluations ADD COLUMN for_known DOUBLE;
        ALTER TABLE evaluations ADD COLUMN for_cold DOUBLE;
    """)
    _allow_anonymous_clicks(db)


def _allow_anonymous_clicks(db: Database) -> None:
    """DuckDB cannot alter a constraint of an indexed table, so the user's indexes are dropped and recreated."""
    indexes = db.fetch_rows("""
        SELECT index_name, sql FROM duckdb_indexes()
        WHERE database_name = current_database() AND schema_name = 'main' AND table_name = 'clicks'
    """)
    for name, _ in indexes:
        db.execute(t"DROP INDEX main.{name:id}")
    db.execute("ALTER TABLE clicks ADD COLUMN IF NOT EXISTS basket_id VARCHAR")
    db.execute("ALTER TABLE clicks ALTER user_id DROP NOT NULL")
    for _, definition in indexes:
        db.execute_stored_definition(definition)

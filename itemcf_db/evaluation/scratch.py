"""The scratch database of a fold: an in-memory copy of the source database's schema, without events or a model."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

from itemcf_db.catalog import installer, models
from itemcf_db.catalog.model_schema import publish_model
from itemcf_db.catalog.records import UNBUILT_SETTINGS, Model
from itemcf_db.catalog.sql_files import read_sql_files
from itemcf_db.database.connect import open_second_connection
from itemcf_db.database.executor import Database
from itemcf_db.database.quoting import Sql, Statement, render_sql
from itemcf_db.errors import InputError
from itemcf_db.messages import Option
from itemcf_db.options.model import ModelSettings
lazy from itemcf_db.loading.loader import stage_sources
lazy from itemcf_db.options.loading import LoadOptions


@dataclass(frozen=True)
class Scratch:
    """A connection to a scratch database, and the names of its temporary views of the events to split.

    No installed macro refers to these views, so a build cannot read a holdout event. The names are the same in every
    scratch database, so a fold that is defined in one is valid in another.
    """

    db: Database
    source_events: Sql  # The events of the source database, without impressions.
    anonymous_clicks: Sql  # The clicks without a user_id, which are never held out.
    test_file_events: Sql | None  # The events of the `test` option, if it is set.


@contextmanager
def attach_memory_database(db: Database, prefix: str) -> Iterator[str]:
    """Attach an empty in-memory database, and yield its name: `prefix` plus a random suffix."""
    name = f"{prefix}_{os.urandom(4).hex()}"
    db.execute(t"ATTACH ':memory:' AS {name:id} (READ_WRITE)")
    try:
        yield name
    finally:
        db.execute(t"DETACH {name:id}")


@contextmanager
def open_scratch(
    source_db: Database, settings: ModelSettings = UNBUILT_SETTINGS, test_file: object = None
) -> Iterator[Scratch]:
    """Open a scratch database. `test_file` is the value of the `test` option: any source that `load` accepts.

    Event types that are impressions under `settings` are filtered out, so that no split holds one out.
    """
    source_name = source_db.fetch_value("SELECT current_database()")
    with attach_memory_database(source_db, "cf_scratch") as name, closing(open_second_connection(source_db)) as db:
        installer.copy_schema(db, source_name, name)
        db.execute(t"USE {name:id}")
        models.drop_model(db, models.read_model(source_db) or Model())
        _replace_user_tables_with_views(db, source_name, installer.list_product_schemas(source_db))

        source_clicks = render_sql(t"{source_name:id}.main.clicks")
        is_interaction = _build_impression_filter(db, source_clicks, settings)
        events_query = t"""
            WITH ratings AS (SELECT *, rowid FROM {source_name:id}.main.ratings),
                clicks AS (SELECT *, rowid FROM {source_clicks} WHERE {is_interaction})
            FROM cf_work.events()
        """
        source_events = create_temp_view(db, "source_events", events_query)
        anonymous_clicks = create_temp_view(
            db, "anonymous_clicks", t"SELECT *, rowid AS arrival FROM {source_clicks} WHERE user_id IS NULL"
        )
        test_file_events = None if test_file is None else _stage_test_file(db, test_file, source_events)
        yield Scratch(db, source_events, anonymous_clicks, test_file_events)


def create_temp_view(db: Database, name: str, query: Statement) -> Sql:
    """Create a view of `query` and return its name. It is dropped when the scratch connection `db` closes."""
    view = Sql(f"cf_scratch_{name}")
    db.execute(t"CREATE TEMP VIEW {view} AS {query:sql}")
    return view


def _build_impression_filter(db: Database, clicks: Sql, settings: ModelSettings) -> Sql:
    """Return a condition that is false for the rows of `clicks` that are impressions under `settings`."""
    unbuilt_model = Model()
    sign_settings = replace(unbuilt_model.settings, event_weight=settings.event_weight, target=settings.target)
    model = publish_model(db, replace(unbuilt_model, settings=sign_settings), unbuilt_model)
    impression_types = db.fetch_value(t"""
        SELECT list(event) FROM (SELECT event FROM {clicks} GROUP BY event) WHERE {model.schema}.event_sign(event) = 0
    """)
    publish_model(db, unbuilt_model, model)
    if not impression_types:
        return Sql("true")
    return render_sql(t"event IS NULL OR NOT list_contains({impression_types}, event)")


def _replace_user_tables_with_views(db: Database, source_name: str, product_schemas: list[str]) -> None:
    """Expose the source rows of `items` and of the user's tables, which a custom measure or `where` may read."""
    product_tables = [file.name for file in read_sql_files() if file.name != "items"]
    user_tables = db.fetch_rows(t"""
        SELECT schema_name, table_name FROM duckdb_tables()
        WHERE database_name = current_database() AND NOT list_contains({product_schemas}, schema_name)
            AND NOT (schema_name = 'main' AND list_contains({product_tables}, table_name))
        ORDER BY table_oid DESC  -- A table must be dropped before the tables that its foreign keys reference.
    """)
    for schema_name, table_name in user_tables:
        table = t"{schema_name:id}.{table_name:id}"
        db.execute(t"DROP TABLE {table}; CREATE VIEW {table} AS FROM {source_name:id}.{table}")


def _stage_test_file(db: Database, test_file: object, source_events: Sql) -> Sql:
    """Read `test_file` as ratings or as clicks, whichever is the majority of `source_events`. Return a view of it."""
    is_mostly_ratings = db.fetch_value(t"SELECT 2 * count(rating) > count(*) FROM {source_events}")
    if is_mostly_ratings:
        try:
            staged_rows = stage_sources(db, "ratings", test_file, LoadOptions()).table
        except InputError as error:
            raise InputError(
                t"{Option('test')} must contain ratings, because most events in the database are ratings. {error}"
            ) from error
        columns = t"rating, NULL::VARCHAR AS event, NULL::DOUBLE AS weight, rated_at AS happened_at"
    else:
        staged_rows = stage_sources(db, "clicks", test_file, LoadOptions(basket_col="none")).table
        columns = t"NULL::DOUBLE AS rating, event, weight, clicked_at AS happened_at"
    return create_temp_view(
        db, "test_file_events", t"SELECT user_id, item_id, {columns}, rowid AS arrival FROM {staged_rows}"
    )

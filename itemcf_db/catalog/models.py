"""Reads, saves and drops the models of a database. Each has a row in cf_work.built_models, and a schema."""

import json
from dataclasses import asdict

from itemcf_db.catalog import model_schema
from itemcf_db.catalog.model_schema import publish_model
from itemcf_db.catalog.records import DEFAULT_MODEL, BuildStats, Model
from itemcf_db.database.executor import Database
from itemcf_db.database.quoting import Sql, Statement
from itemcf_db.errors import LOAD_HINT, NotBuiltError, OptionError
from itemcf_db.messages import Command, Option
from itemcf_db.options.base import suggest_name
from itemcf_db.options.model import ModelSettings

CURRENT_BUILDS = Sql("cf_work.built_models")
PREVIOUS_BUILDS = Sql("cf_work.previous_builds")


def read_models(db: Database, condition: Statement = "true", table: Sql = CURRENT_BUILDS) -> list[Model]:
    """Return the built models of `table` that satisfy the SQL `condition`, ordered by name."""
    rows = db.fetch_rows(
        t"SELECT name, options, stats, built_at, build_id FROM {table} WHERE {condition:sql} ORDER BY name"
    )
    return [
        Model(name, ModelSettings(**json.loads(settings_json)), BuildStats(**json.loads(stats_json)), *time_and_id)
        for name, settings_json, stats_json, *time_and_id in rows
    ]


def read_model(db: Database, name: str = DEFAULT_MODEL, table: Sql = CURRENT_BUILDS) -> Model | None:
    return next(iter(read_models(db, t"name = {name}", table)), None)


def require_model(db: Database, name: str = DEFAULT_MODEL) -> Model:
    """Return the model `name`, or raise NotBuiltError with the step that is missing."""
    if model := read_model(db, name):
        return model
    require_events(db)
    built_names = [model.name for model in read_models(db)]
    alternatives = t""
    if built_names:
        alternatives = t" The database has these models: {', '.join(built_names)}. Select one with {Option('model')}."
    if name != DEFAULT_MODEL:
        suggestion = suggest_name(name, built_names)
        raise NotBuiltError(t"There is no model {name!r}.{suggestion} Build it first.{alternatives}")
    missing_model = "default model" if built_names else "model"
    raise NotBuiltError(t"There is no {missing_model} yet. Run {Command('build')}.{alternatives}")


def require_events(db: Database) -> None:
    """Raise NotBuiltError unless the database has an event with a user id."""
    if db.has_rows("FROM cf_work.events()"):
        return
    if db.has_rows("FROM clicks"):
        raise NotBuiltError(
            t"Every click is anonymous, and a model requires user ids. To treat each basket as a user, "
            t"load the clicks again with {Option('replace', True)}, "
            t"and pass the basket column to both {Option('user_col')} and {Option('basket_col')}."
        )
    raise NotBuiltError(t"The database has no ratings or clicks. {LOAD_HINT}")


def prepare_schema(db: Database, name: str) -> Model:
    """Return the model `name` as SQL currently sees it. For a new name, install the schema of an unbuilt model."""
    model = read_model(db, name) or Model(name)
    if not model.is_default and not model.built_at:
        # DuckDB cannot distinguish a schema from a database of the same name.
        if db.has_rows(t"FROM duckdb_schemas() WHERE {name} IN (lower(database_name), lower(schema_name))"):
            raise OptionError(
                t"The database or one of its schemas is already named {name}. Pass another name to {Option('model')}."
            )
        model_schema.install_files(db, model, model.files.values())
    return model


def save_model(db: Database, model: Model, table: Sql = CURRENT_BUILDS) -> None:
    settings_json = json.dumps(asdict(model.settings))
    stats_json = json.dumps(asdict(model.stats))
    db.execute(t"""
        DELETE FROM {table} WHERE name = {model.name};
        INSERT INTO {table}
        VALUES ({model.name}, {str(model.settings)}, {settings_json}, {stats_json}, {model.built_at}, {model.build_id});
    """)


def invalidate_stored_events(db: Database) -> None:
    """Make every model read histories from the event tables until its next build. Call it after deleting events."""
    for model in read_models(db):
        save_model(db, publish_model(db, model.with_stats(last_load_id=0), model))
    for model in read_models(db, table=PREVIOUS_BUILDS):
        save_model(db, model.with_stats(last_load_id=0), PREVIOUS_BUILDS)


def drop_previous_build(db: Database, model: Model) -> None:
    db.execute(t"DELETE FROM {PREVIOUS_BUILDS} WHERE name = {model.name}")
    model_schema.drop_tables(db, model, model_schema.PREVIOUS_PREFIX)


def drop_model(db: Database, model: Model) -> None:
    """Remove `model`. The default model keeps its empty schema, and a named one keeps the user's objects in it."""
    drop_previous_build(db, model)
    db.execute(t"DELETE FROM {CURRENT_BUILDS} WHERE name = {model.name}")
    if model.is_default:
        model_schema.reset_default_schema(db, model)
    else:
        model_schema.drop_named_schema(db, model)

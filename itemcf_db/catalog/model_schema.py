"""Installs, updates and drops the schema of a model: its tables, constants, macros and views."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from itemcf_db.catalog.constants import render_constant_definitions
from itemcf_db.catalog.events_view import create_events_view, fetch_first_payload
from itemcf_db.catalog.records import Model
from itemcf_db.catalog.sql_files import MODEL_SCHEMA, SqlFile, read_sql_files
from itemcf_db.database.executor import Database
from itemcf_db.database.quoting import Sql, Statement, join_sql

TABLE_DEFINITION = re.compile(rf"CREATE TABLE IF NOT EXISTS {MODEL_SCHEMA}\.(\w+)")
PREVIOUS_PREFIX = "cf_previous_"  # Of the tables of a model's previous build.
# This table accompanies the stashed tables of a build. Its one row has the constants of the view `built_events`.
FIRST_EVENT_TABLE = "first_event"


class SchemaObject(NamedTuple):
    kind: Sql  # TABLE, VIEW, SEQUENCE, MACRO or MACRO TABLE, as in a DROP statement.
    schema_name: str
    name: str
    comment: str | None

    @property
    def is_macro(self) -> bool:
        return self.kind.startswith("MACRO")


def list_objects(db: Database, *schema_names: str) -> list[SchemaObject]:
    """Return the tables, views, sequences and macros in `schema_names`."""
    # The query is not a macro in sql/, because it must run before those are installed.
    rows = db.fetch_rows(t"""
        SELECT kind, schema_name, name, comment FROM (
            SELECT 'TABLE' AS kind, table_name AS name, comment, database_name, schema_name FROM duckdb_tables()
            UNION ALL SELECT 'VIEW', view_name, comment, database_name, schema_name FROM duckdb_views()
            UNION ALL SELECT 'SEQUENCE', sequence_name, comment, database_name, schema_name FROM duckdb_sequences()
            UNION SELECT if(function_type = 'macro', 'MACRO', 'MACRO TABLE'), function_name, comment, database_name,
                schema_name FROM duckdb_functions()
        ) WHERE database_name = current_database() AND list_contains({schema_names}, schema_name)
    """)
    return [SchemaObject(Sql(kind), schema_name, name, comment) for kind, schema_name, name, comment in rows]


def install_files(db: Database, model: Model, files: Iterable[SqlFile]) -> None:
    """Create the schema of `model`, its constants and the objects of `files`."""
    # Tables come first. Views come last, because only they are bound when they are created.
    ordered_files = sorted(files, key=lambda file: (file.kind != "TABLE", file.kind == "VIEW"))
    statements: list[Statement] = [t"CREATE SCHEMA IF NOT EXISTS {model.schema};"]
    statements += render_constant_definitions(model).values()
    statements += [file.render_statements(model.schema) for file in ordered_files]
    db.execute(join_sql("\n", statements))


def publish_model(db: Database, model: Model, before: Model) -> Model:
    """Replace the constants and variants of `before` with those of `model` where they differ. Returns `model`."""
    old_constants = render_constant_definitions(before)
    old_files = before.files
    new_files = model.files
    statements: list[Statement] = []
    for name, definition in render_constant_definitions(model).items():
        if definition != old_constants[name]:
            statements.append(definition)
    for name, file in new_files.items():
        if file is not old_files.get(name):
            statements.append(file.render_statements(model.schema))
    for name, file in old_files.items():
        if name not in new_files:
            statements.append(t"DROP {file.kind:sql} {file.qualify_name(model.schema)};")
    if statements:
        db.execute(join_sql("\n", statements))
    return model


def has_all_tables(db: Database, model: Model) -> bool:
    return {entry.name for entry in list_objects(db, model.schema_name)}.issuperset(_list_table_names(model))


def stash_tables(db: Database, model: Model, prefix: str) -> None:
    """Add `prefix` to the names of the tables of `model`. This copies one row."""
    db.execute(
        t"CREATE TABLE {model.schema}.{prefix + FIRST_EVENT_TABLE:id} AS FROM {model.schema}.built_events LIMIT 1"
    )
    _rename_tables(db, model, "", prefix)


def restore_tables(db: Database, model: Model, prefix: str) -> None:
    """Revert `stash_tables`. The names without `prefix` must be free."""
    first_event = t"{model.schema}.{prefix + FIRST_EVENT_TABLE:id}"
    _rename_tables(db, model, prefix, "")
    create_events_view(db, model.schema, fetch_first_payload(db, first_event))
    db.execute(t"DROP TABLE {first_event}")


def create_empty_tables(db: Database, model: Model) -> None:
    install_files(db, model, [file for file in model.files.values() if file.kind == "TABLE"])


def drop_tables(db: Database, model: Model, prefix: str = "") -> None:
    """Drop the tables of `model` or, with `prefix`, its stashed tables."""
    tables = [*_list_table_names(model), FIRST_EVENT_TABLE] if prefix else _list_table_names(model)
    db.execute(join_sql("", (t"DROP TABLE IF EXISTS {model.schema}.{prefix + table:id};" for table in tables)))


def _rename_tables(db: Database, model: Model, old_prefix: str, new_prefix: str) -> None:
    statements = (
        t"ALTER TABLE {model.schema}.{old_prefix + table:id} RENAME TO {new_prefix + table:id};"
        for table in _list_table_names(model)
    )
    db.execute(join_sql("", statements))


def reset_default_schema(db: Database, model: Model) -> None:
    """Return the schema of the default `model` to its state before the first build."""
    db.execute(join_sql("", (t"DELETE FROM {model.schema}.{table:id};" for table in _list_table_names(model))))
    unbuilt_model = Model()
    variant_files = _index_variant_files()
    install_files(db, unbuilt_model, [file for name, file in unbuilt_model.files.items() if name in variant_files])


def drop_named_schema(db: Database, model: Model) -> None:
    """Drop the objects of the named `model`, and its schema too unless the user has created objects in it."""
    schema = model.schema
    drop_tables(db, model)
    statements = [t"DROP VIEW IF EXISTS {schema}.built_events;"]
    for file in (model.files | _index_variant_files()).values():
        if file.kind != "TABLE":
            statements.append(t"DROP {file.kind:sql} IF EXISTS {file.qualify_name(schema)};")
    statements += [t"DROP MACRO IF EXISTS {schema}.{name:id};" for name in render_constant_definitions(model)]
    db.execute(join_sql("", statements))
    if not list_objects(db, model.schema_name):
        db.execute(t"DROP SCHEMA {schema}")


def _list_table_names(model: Model) -> list[str]:
    return [table for file in model.files.values() for table in TABLE_DEFINITION.findall(file.text)]


def _index_variant_files() -> dict[str, SqlFile]:
    return {file.name: file for file in read_sql_files() if file.is_variant}

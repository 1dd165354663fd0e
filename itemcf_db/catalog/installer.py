"""Installs `sql/` in a database and upgrades it, without modifying the user's objects."""

from collections.abc import Collection

from itemcf_db.catalog import migrations, models
from itemcf_db.catalog.model_schema import install_files, list_objects
from itemcf_db.catalog.records import DEFAULT_MODEL, Model
from itemcf_db.catalog.sql_files import MODEL_SCHEMA, compute_sql_fingerprint, list_shared_files, read_sql_files
from itemcf_db.database.executor import Database
from itemcf_db.database.quoting import join_sql
from itemcf_db.errors import QueryError, StorageError
from itemcf_db.messages import FILE, Command, Option
from itemcf_db.progress import log

FORMAT_VERSION = 3
INTERNAL_SCHEMAS = ("cf_work", MODEL_SCHEMA)
IMPRESSION_COLUMNS = frozenset({"user_id", "item_id", "shown_at", "experiment", "variant", "load_id"})


def read_installed_fingerprint(db: Database) -> str | None:
    """Return the fingerprint of the installed SQL, or None if itemcf-db is not installed in the database."""
    try:
        ((format_version, fingerprint),) = db.fetch_rows("SELECT format_version, fingerprint FROM cf_work.release")
    except QueryError:
        return None
    if format_version > FORMAT_VERSION:
        raise StorageError(
            f"{db.path} has storage format {format_version}, and this release reads formats up to {FORMAT_VERSION}. "
            "Upgrade itemcf-db."
        )
    return str(fingerprint)


def install_into_empty(db: Database) -> None:
    """Install into a database that is known to be empty."""
    with db.transaction():
        _install_sql(db, [Model()])


def install_into_existing(db: Database) -> None:
    """Install into a user's existing database. Raises StorageError if it already uses a name that itemcf-db needs."""
    with db.transaction():
        schemas = db.fetch_rows(
            "SELECT lower(schema_name) FROM duckdb_schemas() WHERE database_name = current_database()"
        )
        existing_names = {name for (name,) in schemas if name in INTERNAL_SCHEMAS}
        existing_names.update(_read_main_comments(db))
        for name in (*INTERNAL_SCHEMAS, *(file.name for file in read_sql_files())):
            if name in existing_names:
                raise StorageError(
                    t"{db.path} already has an object named `{name}`, and itemcf-db requires that name. "
                    t"Nothing was changed. Rename the object, or pass another file to {Option('db')}."
                )
        _install_sql(db, [Model()])
    db.is_newly_adopted = True


def uninstall(db: Database) -> None:
    """Revert `install_into_existing`."""
    public_files = [file for file in read_sql_files() if file.is_public]
    with db.transaction():
        db.execute(join_sql("", (t"DROP {file.kind:sql} IF EXISTS {file.name:id};" for file in public_files)))
        db.execute(join_sql("", (t"DROP SCHEMA {schema:id} CASCADE;" for schema in INTERNAL_SCHEMAS)))


def upgrade_installation(db: Database) -> None:
    """Replace the SQL of another release with this release's, and migrate the stored tables."""
    with db.transaction():
        ((format_version, installed_comments),) = db.fetch_rows("SELECT format_version, comments FROM cf_work.release")
        overridden_names = _find_overridden_names(db, installed_comments)
        if "impressions" in overridden_names and not has_impressions_table(db):
            overridden_names.add("attributed_events")  # This view cannot be bound to the user's table.
        _drop_internal_macros(db)
        with migrations.migrate(db, format_version):
            models_by_name = {DEFAULT_MODEL: Model()} | {model.name: model for model in models.read_models(db)}
            _install_sql(db, models_by_name.values(), overridden_names)


def has_impressions_table(db: Database) -> bool:
    """Whether `impressions` is the built-in table. A file of format 1 or 2 may have a user's object of that name."""
    return _read_impression_columns(db) >= IMPRESSION_COLUMNS


def require_impressions_table(db: Database, *, installs: bool) -> None:
    """Raise StorageError unless `impressions` is built in. With `installs`, create it if the name is free again."""
    if installs and not _read_impression_columns(db):
        upgrade_installation(db)
    if not has_impressions_table(db):
        raise StorageError(
            t"The database has no built-in table `impressions`, because one of your own objects had that name. "
            t"Rename that object, and then run {Command('load', 'impressions', FILE)}."
        )


def _read_impression_columns(db: Database) -> set[str]:
    columns = db.fetch_rows("""
        SELECT column_name FROM duckdb_columns()
        WHERE database_name = current_database() AND schema_name = 'main' AND lower(table_name) = 'impressions'
    """)
    return {name for (name,) in columns}


def copy_schema(db: Database, source: str, target: str) -> None:
    """Copy the tables, views and macros of the attached database `source`, without rows, to the empty `target`."""
    db.execute(t"""
        COPY FROM DATABASE {source:id} TO {target:id} (SCHEMA);
        INSERT INTO {target:id}.cf_work.release FROM {source:id}.cf_work.release;
    """)


def list_product_schemas(db: Database) -> list[str]:
    """Return the internal schemas and those of the named models."""
    return [*INTERNAL_SCHEMAS, *(model.name for model in models.read_models(db) if not model.is_default)]


def list_user_tables(db: Database) -> list[str]:
    """Return the qualified names of the tables that itemcf-db did not create."""
    built_in_names = {f"main.{file.name}" if file.is_public else file.name for file in read_sql_files()}
    tables = db.fetch_rows(t"""
        SELECT schema_name || '.' || table_name FROM duckdb_tables()
        WHERE database_name = current_database() AND NOT list_contains({list_product_schemas(db)}, schema_name)
    """)
    return [name for (name,) in tables if name not in built_in_names]


def _read_main_comments(db: Database) -> dict[str, str | None]:
    """Return the comment of each object in the schema `main`, by lowercase name."""
    return {entry.name.lower(): entry.comment for entry in list_objects(db, "main")}


def _find_overridden_names(db: Database, installed_comments: dict[str, str]) -> set[str]:
    """Return the public names that the user has redefined, and warn about each view or macro among them.

    An object is built-in only if it still has the comment that `installed_comments` records for it.
    """
    public_files = {file.name: file for file in read_sql_files() if file.is_public}
    overridden_names = set()
    for name, comment in sorted(_read_main_comments(db).items()):
        is_built_in = name in installed_comments and installed_comments[name] == comment
        if name in public_files and not is_built_in:
            overridden_names.add(name)
            if public_files[name].kind != "TABLE":
                log.warning("Kept your own `%s` instead of the built-in definition.", name)
    return overridden_names


def _drop_internal_macros(db: Database) -> None:
    macros = [entry for entry in list_objects(db, *INTERNAL_SCHEMAS) if entry.is_macro]
    db.execute(join_sql("", (t"DROP {macro.kind} {macro.schema_name:id}.{macro.name:id};" for macro in macros)))


def _install_sql(db: Database, installed_models: Collection[Model], overridden_names: Collection[str] = ()) -> None:
    """Install the shared files and the files of `installed_models`, except the public `overridden_names`."""
    db.execute("CREATE SCHEMA IF NOT EXISTS cf_work; CREATE SEQUENCE IF NOT EXISTS cf_work.load_ids;")
    for model in installed_models:
        files = list(model.files.values())
        if model.is_default:
            files = [file for file in list_shared_files() + files if file.name not in overridden_names]
        install_files(db, model, files)
    comments = {
        file.name: file.comment for file in read_sql_files() if file.is_public and file.name not in overridden_names
    }
    db.execute(t"""
        DELETE FROM cf_work.release;
        INSERT INTO cf_work.release VALUES ({FORMAT_VERSION}, {compute_sql_fingerprint()}, {comments});
    """)

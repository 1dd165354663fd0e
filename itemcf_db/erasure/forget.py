"""Erases users from the event tables, from every model, and from the bytes of the database file."""

from typing import NamedTuple

from itemcf_db.catalog import installer, models, previous_builds
from itemcf_db.catalog.model_schema import PREVIOUS_PREFIX, list_objects
from itemcf_db.catalog.records import Model
from itemcf_db.database.executor import Database
from itemcf_db.database.quoting import Sql
from itemcf_db.database.rewrite import rewrite_database
from itemcf_db.erasure import residual_ids
from itemcf_db.errors import ItemCFError, StorageError
from itemcf_db.loading.deduplication import record_fingerprints
from itemcf_db.messages import CLI_STYLE, Command, Message, join_messages
from itemcf_db.options.execution import RunOptions
from itemcf_db.progress import log, progress_step
lazy from itemcf_db.training.build import build_model

# The tables of a model that have a column `user_key`.
PER_USER_TABLES = ("user_keys", "stored_events", "merged_pairs", "limited_pairs", "user_ranks")


class _UserKeyColumn(NamedTuple):
    table: str
    column: str
    is_user_row: Sql = Sql("true")  # In the table's other rows, the column holds an item key.


def forget_users(db: Database, users: tuple[str, ...], run: RunOptions) -> int:
    """Erase `users`, and return the number of deleted rows.

    Each step commits separately, so that neither a constraint on `items` nor a failing build can roll back the
    erasure. A second run completes the steps that an interrupted run did not reach.
    """
    failures = residual_ids.clear_user_columns(db, users)
    with db.transaction():
        record_fingerprints(db)
        deleted_count = residual_ids.delete_bad_rows(db, users) + _delete_events(db, users)
    failures |= residual_ids.redact_mentions(db, users)
    for model in models.read_models(db):
        _erase_from_model(db, model, users, run)
    for model in models.read_models(db, table=models.PREVIOUS_BUILDS):
        _erase_from_previous_build(db, model, users, run)
    db.execute("INSERT INTO cf_work.erasures VALUES (now())")
    try:
        # This runs even if no row was deleted, because an interrupted run or the user's DELETE leaves the bytes.
        with progress_step("Rewriting the file"):
            rewrite_database(db)
    except ItemCFError as error:
        raise StorageError(
            t"{_describe_table_state(failures)} The id may remain in the file's free blocks. {error} "
            t"Then run {Command('forget')} again.",
            code=error.code,
        ) from error
    if failures:
        raise StorageError(t"{_describe_table_state(failures)} Then run {Command('forget')} again.")
    return deleted_count


def _describe_table_state(failures: residual_ids.Failures) -> Message:
    """Describe where the id remains in the tables, with the cause and the remedy."""
    if not failures:
        return Message("The user was erased from every table.")
    locations = join_messages("; ", (t"{location} ({error})" for location, error in failures.items()))
    return Message(
        t"The user's events were erased, but the id could not be cleared from {locations}. "
        t"Overwrite or delete those values with SQL."
    )


def _delete_events(db: Database, users: tuple[str, ...]) -> int:
    # Anonymous clicks that precede a sign-in belong to the user of their basket.
    basket_clicks = t"SELECT arrival FROM cf_work.basket_events() WHERE list_contains({users}, basket_user_id)"
    deleted_count = db.fetch_value(t"DELETE FROM clicks WHERE user_id IS NULL AND rowid IN ({basket_clicks})")
    deleted_count += db.fetch_value(t"DELETE FROM ratings WHERE list_contains({users}, user_id)")
    deleted_count += db.fetch_value(t"DELETE FROM clicks WHERE list_contains({users}, user_id)")
    if installer.has_impressions_table(db):
        deleted_count += db.fetch_value(t"DELETE FROM impressions WHERE list_contains({users}, user_id)")
    return int(deleted_count)


def _erase_from_model(db: Database, model: Model, users: tuple[str, ...], run: RunOptions) -> None:
    """Rebuild `model` from its stored copy of the events, so that no event loaded since its build is published."""
    tables = {entry.name for entry in list_objects(db, model.schema_name) if entry.kind == "TABLE"}
    if "user_keys" not in tables:  # The model is corrupt, and its rows cannot be mapped to user ids.
        for table in tables.intersection(PER_USER_TABLES):
            db.execute(t"DELETE FROM {model.schema}.{table:id}")
        return
    key_rows = db.fetch_rows(t"SELECT user_key FROM {model.schema}.user_keys WHERE list_contains({users}, user_id)")
    user_keys = [user_key for (user_key,) in key_rows]
    if not user_keys:
        return
    if len(user_keys) == model.stats.user_count:
        with db.transaction():
            models.drop_model(db, model)
        log.warning("The model %s was removed, because it had no other user.", model.name)
        return
    try:
        build_model(db, model.settings, run, model.name, erased_users=users, build_id=model.build_id)
    except Exception as error:  # No failure of the build may leave the user in the model.
        with db.transaction():
            _delete_user_rows(db, model, tables, user_keys)
        log.warning(
            "The model %s cannot be rebuilt, so the user's rows were deleted from it, and its item-level tables "
            "are unchanged until its next build. Cause: %s",
            model.name,
            Message(t"{error}").render(CLI_STYLE),
        )


def _erase_from_previous_build(db: Database, model: Model, users: tuple[str, ...], run: RunOptions) -> None:
    """Rebuild the previous build `model` from its stored copy of the events, or drop it if that fails."""
    try:
        user_keys = t"{model.schema}.{PREVIOUS_PREFIX + 'user_keys':id}"
        if db.has_rows(t"FROM {user_keys} WHERE list_contains({users}, user_id)"):
            with db.transaction(), previous_builds.edit_previous_build(db, model):
                build_model(db, model.settings, run, model.name, erased_users=users, build_id=model.build_id)
    except Exception as error:  # No failure of the build may leave the user in the file.
        with db.transaction():
            models.drop_previous_build(db, model)
        log.warning(
            "The previous build of the model %s cannot be rebuilt, so it was removed. Cause: %s",
            model.name,
            Message(t"{error}").render(CLI_STYLE),
        )


def _delete_user_rows(db: Database, model: Model, tables: set[str], user_keys: list[int]) -> None:
    """Delete the rows of `user_keys` from the existing `tables` of `model`, and renumber the keys to stay dense."""
    schema = model.schema
    key_mapping = db.create_temp_table(
        "user_key_mapping",
        t"""
        SELECT user_key AS old_key, (row_number() OVER (ORDER BY user_key) - 1)::INTEGER AS new_key
        FROM {schema}.user_keys WHERE user_key NOT IN (SELECT unnest({user_keys}))
        """,
    )
    for key_column in _list_user_key_columns(model):
        if key_column.table in tables:
            _remap_user_keys(db, schema, key_column, key_mapping)
    if "user_ranks" in tables:
        db.execute(t"""
            CREATE OR REPLACE TABLE {schema}.user_ranks AS
            SELECT * REPLACE (row_number() OVER (ORDER BY tie_rank)::INTEGER AS tie_rank) FROM {schema}.user_ranks
        """)
    if "features" in tables and model.settings.together == "basket":  # The table does not record a basket's user.
        db.execute(t"DELETE FROM {schema}.features")
    ((user_count, event_count),) = db.fetch_rows(t"SELECT count(*), sum(events) FROM {schema}.user_keys")
    models.save_model(db, model.with_stats(user_count=user_count, event_count=event_count))


def _list_user_key_columns(model: Model) -> list[_UserKeyColumn]:
    columns = [_UserKeyColumn(table, "user_key") for table in PER_USER_TABLES]
    columns += [_UserKeyColumn(table, "member_key", Sql("side = 'user'")) for table in ("biases", "offsets")]
    if model.settings.by == "user":
        columns += [_UserKeyColumn("top_neighbors", column) for column in ("query_key", "neighbor_key")]
    return columns


def _remap_user_keys(db: Database, schema: Sql, key_column: _UserKeyColumn, key_mapping: Sql) -> None:
    """Replace each user key with its `new_key` in the table `key_mapping`, and delete the rows that have none."""
    table, column, is_user_row = key_column
    db.execute(t"""
        CREATE OR REPLACE TABLE {schema}.{table:id} AS
        SELECT stored.* REPLACE (if({is_user_row}, new_key, {column:id}) AS {column:id})
        FROM {schema}.{table:id} AS stored LEFT JOIN {key_mapping} ON {column:id} = old_key
        WHERE new_key IS NOT NULL OR NOT ({is_user_row})
        ORDER BY stored.rowid
    """)

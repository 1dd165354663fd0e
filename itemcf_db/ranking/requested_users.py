"""The users of a batch job, as a temporary table of `user_key` and `user_id`."""

import os
from typing import Any

lazy import numpy as np

from itemcf_db.catalog.records import Model
from itemcf_db.database.executor import Database
from itemcf_db.database.quoting import Sql
from itemcf_db.options.base import parse_option
from itemcf_db.options.parsers import parse_ids
from itemcf_db.progress import log
lazy from itemcf_db.loading.loader import stage_sources
lazy from itemcf_db.options.loading import LoadOptions


def store_requested_users(db: Database, model: Model, id_table: str | None = None) -> Sql:
    """Store the distinct users of the relation `id_table`, or all users, and return the table."""
    source = t"key_users({id_table:literal})" if id_table else t"all_users()"
    return db.create_temp_table("requested_users", t"FROM {model.schema}.{source}")


def load_requested_users(db: Database, model: Model, users: Any) -> Sql:
    """Store `users`, and return the table. `users` is a file, a frame, a list of ids, or None for all users."""
    if users is None:
        return store_requested_users(db, model)
    users_table = store_requested_users(db, model, _stage_user_ids(db, users))
    warn_about_unknown_users(db, model, users_table, "so their lists contain only hot items")
    return users_table


def _stage_user_ids(db: Database, users: Any) -> Sql:
    """Return a temporary table with the column `user_id`."""
    if isinstance(users, str | os.PathLike) or hasattr(users, "columns"):
        return stage_sources(db, "users", users, LoadOptions()).table
    user_ids = np.array(parse_option("users", parse_ids, users), object)
    with db.register_table("user_id_array", {"id": user_ids}):
        return db.create_temp_table("staged_users", "SELECT id::VARCHAR AS user_id FROM user_id_array")


def warn_about_unknown_users(db: Database, model: Model, users_table: Sql, consequence: str) -> None:
    unknown_count = db.fetch_value(
        t"SELECT count(*) FROM {users_table} ANTI JOIN {model.schema}.all_users() USING (user_id)"
    )
    if unknown_count:
        log.warning("%s of the users are unknown: they have no events, %s.", f"{unknown_count:,}", consequence)


def list_integer_id_columns(db: Database, model: Model, users_table: Sql | None = None) -> list[str]:
    """Return the id columns that hold only integers in `model`, and in `users_table` if there is one."""
    stats = model.stats
    has_integer_user_ids = stats.has_integer_user_ids
    if has_integer_user_ids and users_table:
        # The users that the build did not see have the keys from user_count up.
        has_integer_user_ids = db.fetch_value(
            t"SELECT cf_work.are_plain_integers(user_id) FROM {users_table} WHERE user_key >= {stats.user_count}"
        )
    is_integer_column = {
        "user_id": has_integer_user_ids,
        "item_id": stats.has_integer_item_ids,
        "neighbor_id": stats.has_integer_item_ids if model.settings.by == "item" else has_integer_user_ids,
    }
    return [column for column, is_integer in is_integer_column.items() if is_integer]

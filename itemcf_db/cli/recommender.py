"""The recommender as the CLI uses it: it returns plain rows, and so starts without importing pandas."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

from itemcf_db.catalog import installer
from itemcf_db.cli.options import CommonOptions
from itemcf_db.database.executor import Database
from itemcf_db.database.quoting import Statement, render_sql
from itemcf_db.errors import InputError, ItemCFError, OptionError
from itemcf_db.filesystem.paths import resolve_path
from itemcf_db.output.plain_rows import Table, build_list_table, fetch_table
from itemcf_db.recommender import Recommender


class PlainRecommender(Recommender[Table]):
    def _fetch_result(self, db: Database, query: Statement, integer_id_columns: Sequence[str] = ()) -> Table:
        return fetch_table(db, render_sql(query))

    def _convert_list(self, columns: Mapping[str, Sequence[Any]]) -> Table:
        return build_list_table(columns)

    def undo_installation(self) -> None:
        """Remove our objects from the user's own database, if opening it has just installed them."""
        with self._begin_call("info", {}) as (db, _):
            if db.is_newly_adopted:
                installer.uninstall(db)

    def is_empty(self) -> bool:
        with self._begin_call("info", {}) as (db, _):
            has_data = db.has_rows("SELECT 1 FROM cf_work.events() UNION ALL SELECT 1 FROM items")
            has_data = has_data or (installer.has_impressions_table(db) and db.has_rows("FROM impressions"))
            return not has_data and not installer.list_user_tables(db)


@contextmanager
def open_recommender(
    common: CommonOptions, mode: Literal["read", "write", "create"] = "read"
) -> Iterator[PlainRecommender]:
    """Open the database and model that `common` names.

    `read` admits other readers. `write` requires an existing itemcf-db database. `create` makes one, and removes it
    again if the command fails before storing anything.
    """
    path = resolve_path(common.db)
    is_new_file = not path.exists()
    with PlainRecommender(path, read_only=mode == "read", create=mode == "create") as recommender:
        try:
            yield recommender.model(common.model)
        except BaseException as error:
            with suppress(ItemCFError, OSError):  # The original error is the one to report.
                if is_new_file and recommender.is_empty():
                    _delete_database(recommender, path)
                elif isinstance(error, InputError | OptionError):
                    recommender.undo_installation()
            raise


def _delete_database(recommender: PlainRecommender, path: Path) -> None:
    # Windows cannot delete an open file. Elsewhere the lock is kept, so that no other process loads into it meanwhile.
    if os.name == "nt":
        recommender.close()
    path.unlink()
    Path(f"{path}.wal").unlink(missing_ok=True)

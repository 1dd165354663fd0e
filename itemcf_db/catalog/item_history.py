"""Records which item ids `items` has had, to distinguish a removed item from one that was never in the catalog."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from itemcf_db.database.executor import Database
from itemcf_db.errors import QueryError


def record_catalog(db: Database) -> None:
    """Add the ids in `items` to cf_work.catalog_history. Call it outside a transaction."""
    with suppress(QueryError):  # If the user dropped or renamed `items`, the statement that repairs it must still run.
        db.execute("""
            INSERT INTO cf_work.catalog_history
            SELECT item_id FROM main.items ANTI JOIN cf_work.catalog_history USING (item_id)
        """)


@contextmanager
def track_catalog(db: Database, *, enabled: bool) -> Iterator[None]:
    """If `enabled`, record the ids before the block, which may remove some, and after it, as another client may."""
    if enabled:
        record_catalog(db)
    yield
    if enabled:
        record_catalog(db)

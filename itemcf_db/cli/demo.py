"""The bundled demo data."""

import csv
from pathlib import Path

from itemcf_db.catalog.sql_files import get_bundled_directory
from itemcf_db.cli.recommender import PlainRecommender
from itemcf_db.errors import NotBuiltError, StorageError

EXAMPLE_USER = 42
RATINGS = get_bundled_directory("data") / "ratings.csv"
FILMS = get_bundled_directory("data") / "films.csv"


def validate_demo_target(path: Path) -> None:
    """Raise StorageError unless the database at `path` is new, empty, or holds nothing but the demo."""
    if path.exists() and path.stat().st_size and not _holds_only_demo_data(path):
        raise StorageError(
            f"{path} holds your own data, so `demo` does not change it. Try: itemcf-db demo --db demo.duckdb"
        )


def _holds_only_demo_data(path: Path) -> bool:
    try:
        with PlainRecommender(path, read_only=True) as recommender:
            if recommender.is_empty():
                return True
            events = recommender.sql("SELECT user_id, item_id FROM cf_work.events() LIMIT 100000").rows
            items = recommender.sql("SELECT item_id, title FROM items LIMIT 100000").rows
    except NotBuiltError:  # It is the user's own DuckDB file.
        return False
    return bool(events) and set(events) <= _read_key_columns(RATINGS) and set(items) <= _read_key_columns(FILMS)


def _read_key_columns(path: Path) -> set[tuple[str, ...]]:
    """The first two values of each row of a CSV file."""
    with path.open(encoding="utf-8", newline="") as file:
        return {tuple(row[:2]) for row in csv.reader(file)}

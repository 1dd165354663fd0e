from contextlib import closing
from itertools import count

import pytest

from itemcf_db.connections.opening import open_database
from itemcf_db.loading.loader import load_sources
from itemcf_db.options.loading import LoadOptions


class Store:
    """A database and a directory, with shortcuts to write files, load them and fetch the stored rows."""

    def __init__(self, db, directory):
        self.db = db
        self.directory = directory
        self._file_numbers = count()

    def write_file(self, content, name=None):
        path = self.directory / (name or f"file{next(self._file_numbers)}.csv")
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def load(self, kind, sources, **options):
        return load_sources(self.db, kind, sources, LoadOptions(**options))

    def load_text(self, kind, content, **options):
        return self.load(kind, self.write_file(content), **options)

    def fetch_rows(self, table, columns=None):
        default_columns = {"ratings": "user_id, item_id, rating", "clicks": "user_id, item_id"}.get(table, "*")
        return self.db.fetch_rows(f"SELECT {columns or default_columns} FROM {table} ORDER BY rowid")

    def fetch_column(self, table, name):
        return [value for (value,) in self.fetch_rows(table, name)]


@pytest.fixture(scope="session")
def shared_db():
    """Installing the SQL takes longer than most of these tests."""
    with closing(open_database(None)) as db:
        yield db, db.fetch_value("SELECT sql FROM duckdb_tables() WHERE table_name = 'items'")


@pytest.fixture
def store(shared_db, tmp_path):
    db, create_items = shared_db
    db.execute(f"DROP TABLE items; {create_items}")
    db.execute("DELETE FROM ratings; DELETE FROM clicks; DELETE FROM bad_rows; DELETE FROM cf_work.loads")
    return Store(db, tmp_path)


@pytest.fixture
def file_store(tmp_path):
    with closing(open_database(tmp_path / "shop.duckdb")) as db:
        yield Store(db, tmp_path)

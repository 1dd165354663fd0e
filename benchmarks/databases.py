"""Databases for the suites. Loaded and built files are cached between runs, until the product's source changes."""

import hashlib
import shutil
from functools import cache
from pathlib import Path

import duckdb

import itemcf_db
from benchmarks import datasets
from benchmarks.datasets import WORK_DIRECTORY
from benchmarks.timing import call_in_subprocess
from itemcf_db import Recommender
from itemcf_db.catalog.sql_files import compute_sql_fingerprint

PLAIN_OPTIONS = {"similarity": "balanced"}
# The empty options give the fitted default only in a first build. Later, `build` inherits the stored settings.
MODEL_OPTIONS = {"plain": PLAIN_OPTIONS, "default": {}}
# Every item has a title, one of 20 categories, and a stock, which is 0 for a tenth of the items.
CATALOG_QUERY = """
    SELECT item_id, 'Item ' || item_id AS title, 'c' || hash(item_id) % 20 AS categories, hash(item_id, 1) % 10 AS stock
    FROM (SELECT DISTINCT item_id FROM clicks)
"""


def reset_database(name: str = "scratch") -> Path:
    """Delete the database `name` in the work directory, if it exists, and return its path."""
    WORK_DIRECTORY.mkdir(parents=True, exist_ok=True)
    path = WORK_DIRECTORY / f"{name}.duckdb"
    path.unlink(missing_ok=True)
    Path(f"{path}.wal").unlink(missing_ok=True)
    return path


def copy_database(database: Path, name: str = "copy") -> Path:
    """Return a copy of `database` that a suite may modify."""
    return shutil.copyfile(database, reset_database(name))


def move_to_cache(database: Path, dataset: str, stage: str) -> None:
    """`stage` is "loaded" or a key of MODEL_OPTIONS."""
    database.replace(_get_cache_path(dataset, stage))


def ensure_loaded_database(dataset: str) -> Path:
    """Return the cached database with the events and the catalog of `dataset`, and no model."""
    path = _get_cache_path(dataset, "loaded")
    if not path.exists():
        database = reset_database("unfinished")
        call_in_subprocess(_load_dataset, database, dataset)
        move_to_cache(database, dataset, "loaded")
    return path


def ensure_built_database(dataset: str, model: str) -> Path:
    """Return the cached database of `dataset` that was built with `MODEL_OPTIONS[model]`."""
    path = _get_cache_path(dataset, model)
    if not path.exists():
        database = copy_database(ensure_loaded_database(dataset), "unfinished")
        call_in_subprocess(_build_model, database, model)
        move_to_cache(database, dataset, model)
    return path


def load_public_events(relative_path: str) -> Recommender:
    """Return an in-memory recommender with the ratings or the clicks of a public file."""
    kind = "ratings" if relative_path.startswith(("ml-", "movie", "amazon")) else "clicks"
    recommender = Recommender()
    recommender.load(kind, datasets.get_public_path(relative_path))
    return recommender


def fetch_most_popular_item(database: Path) -> str:
    with duckdb.connect(database, read_only=True) as client:
        ((item_id,),) = client.sql("SELECT item_id FROM hot_items WHERE rank = 1").fetchall()
    return item_id


def _get_cache_path(dataset: str, stage: str) -> Path:
    return _prepare_cache_directory() / f"{dataset}-{stage}.duckdb"


@cache
def _prepare_cache_directory() -> Path:
    """Create the cache directory of the current source, and delete those of other versions."""
    source_hash = hashlib.sha256(compute_sql_fingerprint().encode())
    for source_path in sorted(Path(itemcf_db.__file__).parent.rglob("*.py")):
        source_hash.update(source_path.read_bytes())
    directory = WORK_DIRECTORY / f"databases-{source_hash.hexdigest()[:12]}"
    for outdated_directory in set(WORK_DIRECTORY.glob("databases-*")) - {directory}:
        shutil.rmtree(outdated_directory)
    directory.mkdir(parents=True, exist_ok=True)
    return directory


def _load_dataset(database: Path, dataset: str) -> None:
    with Recommender(database) as recommender:
        recommender.load_clicks(datasets.ensure_timed_parquet(dataset))
        recommender.load_items(recommender.sql(CATALOG_QUERY))


def _build_model(database: Path, model: str) -> None:
    with Recommender(database) as recommender:
        recommender.build(**MODEL_OPTIONS[model])

"""Keeps a model's previous build, and returns to it, by renaming tables. The caller holds the transaction."""

from collections.abc import Iterator
from contextlib import contextmanager

from itemcf_db.catalog import model_schema, models
from itemcf_db.catalog.model_schema import PREVIOUS_PREFIX, publish_model
from itemcf_db.catalog.models import PREVIOUS_BUILDS
from itemcf_db.catalog.records import Model
from itemcf_db.database.executor import Database
from itemcf_db.errors import NotBuiltError

CURRENT_PREFIX = "cf_current_"  # Of the tables of the current build, while the previous one is published.


def keep_build(db: Database, model: Model) -> None:
    """Make the build `model` the previous one, and leave empty tables for the next. A damaged build is not kept."""
    if model_schema.has_all_tables(db, model):
        models.drop_previous_build(db, model)
        _stash_as_previous(db, model)
        model_schema.create_empty_tables(db, model)


def roll_back_model(db: Database, model: Model) -> None:
    """Discard the build `model`, and publish the previous one."""
    previous_model = models.read_model(db, model.name, PREVIOUS_BUILDS)
    if not previous_model:
        raise NotBuiltError(
            f"The model {model.name} has no previous build to roll back to. "
            "Each build keeps only the build that it replaces."
        )
    model_schema.drop_tables(db, model)
    _publish_stashed_build(db, previous_model, model, PREVIOUS_PREFIX)
    models.drop_previous_build(db, model)
    db.execute(t"UPDATE cf_work.build_log SET status = 'reverted' WHERE build = {model.build_id}")


@contextmanager
def edit_previous_build(db: Database, previous_model: Model) -> Iterator[None]:
    """Publish `previous_model` during the block, and keep the block's changes to it as the previous build."""
    current_model = models.require_model(db, previous_model.name)
    model_schema.stash_tables(db, current_model, CURRENT_PREFIX)
    _publish_stashed_build(db, previous_model, current_model, PREVIOUS_PREFIX)
    yield
    edited_model = models.require_model(db, previous_model.name)
    _stash_as_previous(db, edited_model)
    _publish_stashed_build(db, current_model, edited_model, CURRENT_PREFIX)


def _stash_as_previous(db: Database, model: Model) -> None:
    model_schema.stash_tables(db, model, PREVIOUS_PREFIX)
    models.save_model(db, model, PREVIOUS_BUILDS)


def _publish_stashed_build(db: Database, model: Model, published_model: Model, prefix: str) -> None:
    model_schema.restore_tables(db, model, prefix)
    models.save_model(db, publish_model(db, model, published_model))

"""Baskets and words: what two items share to be a pair, where that is not a user.

The table `features` takes the role of the user-item pairs, so a measure reads each feature as it reads a user.
"""

from string.templatelib import Template

from itemcf_db.catalog.model_schema import publish_model
from itemcf_db.catalog.records import Model
from itemcf_db.database.executor import Database
from itemcf_db.errors import OptionError
from itemcf_db.messages import FILE, Command, Option
from itemcf_db.options.model import TEXT
from itemcf_db.training.model_tables import store_macro_result
from itemcf_db.training.report import BuildReport


def store_features(db: Database, model: Model, report: BuildReport) -> Model:
    """Fill the table `features` as the settings require, and publish the model whose `similarity_input` reads it."""
    if model.settings.similarity == TEXT:
        model = store_word_features(db, model)
        if not model.stats.has_words:
            require_item_text(db)
            raise OptionError("No two items share a word or a category.")
        return model
    if model.settings.together == "basket":
        return _store_basket_features(db, model, report)
    db.execute(t"DELETE FROM {model.schema}.features")
    return _publish_counts(db, model, feature_count=0, pair_count=0, has_words=False)


def store_word_features(db: Database, model: Model) -> Model:
    store_macro_result(db, model, "features", t"word_features()")
    ((feature_count, pair_count),) = db.fetch_rows(
        t"SELECT coalesce(max(feature_key) + 1, 0), count(*) FROM {model.schema}.features"
    )
    return _publish_counts(db, model, feature_count, pair_count, has_words=pair_count > 0)


def _store_basket_features(db: Database, model: Model, report: BuildReport) -> Model:
    store_macro_result(db, model, "features", t"basket_features()")
    ((feature_count, basket_count, pair_count),) = db.fetch_rows(
        t"SELECT max(feature_key) + 1, count(DISTINCT feature_key), count(*) FROM {model.schema}.features"
    )
    if not pair_count:
        if not db.has_rows("FROM clicks WHERE basket_id IS NOT NULL"):
            raise OptionError(
                t"{Option('together', 'basket')} requires baskets, and no click has one. "
                t"Load the clicks with {Option('basket_col')}."
            )
        raise OptionError(
            t"No click in a basket counts as a like. Check the clicks' weights, {Option('event_weight')}, "
            t"{Option('train_window', model.settings.train_window)} and {Option('as_of', model.settings.as_of)}."
        )
    mean_size = pair_count / basket_count
    report.notes.append(f"Pairs come from {basket_count:,} baskets, which hold {mean_size:.1f} items on average.")
    return _publish_counts(db, model, feature_count, pair_count, has_words=False)


def _publish_counts(db: Database, model: Model, feature_count: int, pair_count: int, *, has_words: bool) -> Model:
    updated_model = model.with_stats(feature_count=feature_count, feature_pair_count=pair_count, has_words=has_words)
    return publish_model(db, updated_model, model)


def has_item_text(db: Database) -> bool:
    return db.has_rows("FROM items WHERE title <> '' OR categories <> ''")


def require_item_text(db: Database) -> None:
    if not has_item_text(db):
        raise OptionError(
            t"Text neighbors need titles or categories, and no item has any. Run {Command('load', 'items', FILE)}."
        )


def format_event_counts(model: Model) -> Template:
    """Return a relation of `user_key` and `events`: for the features if `model` has any, and else for the users."""
    if not model.stats.feature_count:
        return t"{model.schema}.user_keys"
    return t"(SELECT feature_key AS user_key, count(*) AS events FROM {model.schema}.features GROUP BY ALL)"

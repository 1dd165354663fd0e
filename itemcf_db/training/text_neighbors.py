"""Text neighbors, stored beside a model's own. They reach cold-start items, which have few events or none."""

from dataclasses import replace

from itemcf_db.catalog.model_schema import publish_model
from itemcf_db.catalog.records import Model
from itemcf_db.database.executor import Database
from itemcf_db.options.execution import RunOptions
from itemcf_db.options.model import AUTO, TEXT, ModelSettings
from itemcf_db.training import features
from itemcf_db.training.model_tables import store_macro_result
from itemcf_db.training.report import BuildReport
from itemcf_db.training.similarity import measures
from itemcf_db.training.similarity.neighbors import NeighborBuilder


def store_cold_start_items(
    db: Database, model: Model, previous_model: Model, run: RunOptions, report: BuildReport, *, has_text_signal: bool
) -> Model:
    """Store the cold-start items and the text neighbors. With `has_text_signal`, the neighbors are stored already."""
    schema = model.schema
    has_text = _should_store_text_neighbors(db, model.settings)
    if previous_model.stats.has_text:
        db.execute(t"DELETE FROM {schema}.cold_start_items")
        if not has_text_signal:
            db.execute(t"DELETE FROM {schema}.signal_neighbors WHERE measure = {TEXT}")
    if has_text:
        store_macro_result(db, model, "cold_start_items", t"find_cold_start_items() ORDER BY item_key")
        cold_start_count = db.fetch_value(t"SELECT count(*) FROM {schema}.cold_start_items")
        if cold_start_count:
            if not has_text_signal:
                store_text_neighbors(db, model, run)
            report.notes.append(f"Items with few events or none: {cold_start_count:,}. --new lists them by their text.")
    return publish_model(db, model.with_stats(has_text=has_text), model)


def _should_store_text_neighbors(db: Database, settings: ModelSettings) -> bool:
    if settings.text_neighbors is None:
        return settings.similarity in (AUTO, TEXT) and features.has_item_text(db)
    if settings.text_neighbors:
        features.require_item_text(db)
    return settings.text_neighbors


def store_text_neighbors(db: Database, model: Model, run: RunOptions) -> None:
    """Store the rows of the measure `text` in `signal_neighbors`.

    A model with `similarity="text"` is published meanwhile. Then `model` and its features are restored.
    """
    features.require_item_text(db)
    text_settings, measure = measures.resolve_measure(db, ModelSettings(similarity=TEXT))
    text_model = publish_model(db, replace(model, settings=text_settings), model)
    text_model = features.store_word_features(db, text_model)
    if text_model.stats.has_words:
        NeighborBuilder(db, text_model, measure, run, for_signal=True).store_neighbors(text_model)
    publish_model(db, model, text_model)
    discarded_report = BuildReport(model.settings)  # The build has reported on these features already.
    features.store_features(db, model, discarded_report)

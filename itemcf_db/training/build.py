"""The steps of a build, in order and in one transaction.

1. Index the events: assign integer keys to the ids (event_keys.py).
2. Prepare the feedback: decide which events are positive interactions, and merge repeats (feedback.py).
3. Under `similarity="auto"`, fit the weights of the signals (fit/).
4. Rank the items by popularity, and store each item's top K neighbors (similarity/).
5. Store the tables of the fitted signals, the text neighbors and the item scores.
"""

import logging
from dataclasses import replace
from datetime import UTC, datetime

from itemcf_db.catalog import models
from itemcf_db.catalog.model_schema import publish_model
from itemcf_db.catalog.records import DEFAULT_MODEL, Model
from itemcf_db.database.executor import Database
from itemcf_db.options.execution import RunOptions
from itemcf_db.options.model import TEXT, ModelSettings
from itemcf_db.progress import counted_progress_step, log, progress_step
from itemcf_db.training import data_checks, event_keys, features, feedback, text_neighbors
from itemcf_db.training.fit import model_selection, signal_tables, signals
from itemcf_db.training.fit.signals import WeightSets
from itemcf_db.training.model_tables import store_macro_result
from itemcf_db.training.report import BuildReport
from itemcf_db.training.similarity import measures
from itemcf_db.training.similarity.measures import Measure
from itemcf_db.training.similarity.neighbors import NeighborBuilder


def build_model(
    db: Database,
    requested_settings: ModelSettings,
    run: RunOptions,
    name: str = DEFAULT_MODEL,
    *,
    strict: bool = False,
    reuse: bool = False,
    erased_users: tuple[str, ...] | None = None,
    build_id: int = 0,
) -> BuildReport:
    """Build and save the model `name`.

    With `strict`, a similarity that is not finite is an error.
    With `reuse`, the events must be unchanged since the last build, and only the stages whose settings differ run.
    With `erased_users`, the build reads the events of the last build, except those of these users.
    """
    with db.transaction():
        if erased_users is None:
            models.require_events(db)
        settings, measure = measures.resolve_measure(db, requested_settings)
        requested_signals = signals.resolve_signals(db, settings.signals)
        settings = replace(settings, signals=tuple(signal.name for signal in requested_signals))
        report = BuildReport(settings)
        previous_model = models.prepare_schema(db, name)

        if reuse and previous_model.built_at:
            stale_stages = _find_stale_stages(settings, previous_model.settings)
            stats = previous_model.stats.without_fit()
        else:
            stale_stages = {"feedback", "hot", "neighbors"}
            with progress_step("Indexing events"):
                stats = event_keys.index_events(db, previous_model, settings, erased_users)
        model = Model(name, settings, stats, datetime.now(UTC).replace(tzinfo=None), build_id)

        with progress_step("Preparing feedback"):
            if "feedback" in stale_stages:
                model = feedback.prepare_feedback(db, model, previous_model, report)
            else:
                model = feedback.reuse_feedback(db, model, previous_model, report)

        weights = WeightSets({}, {}, {})
        if settings.is_auto:
            with counted_progress_step("Fitting the score"):
                model, weights, report.fit = model_selection.fit_score(db, model, requested_signals, run)

        with progress_step("Finding neighbors"):
            if stale_stages & {"feedback", "hot"}:
                _store_ranks(db, model)
            if stale_stages & {"feedback", "neighbors"}:
                model = _store_neighbors(db, model, measure, run, report, strict=strict)
            if settings.is_auto or previous_model.stats.is_fitted:
                signal_tables.store_fitted_signals(db, model, weights, run)
            has_text_signal = TEXT in signals.list_neighbor_tables(weights.list_signals())
            model = text_neighbors.store_cold_start_items(
                db, model, previous_model, run, report, has_text_signal=has_text_signal
            )

        store_macro_result(db, model, "item_scores", t"score_items() ORDER BY hot_position")
        models.save_model(db, model)
        if not reuse and log.isEnabledFor(logging.DEBUG):
            _log_sample_neighbors(db, model)

    report.users = stats.user_count
    report.items = stats.item_count - stats.eventless_item_count
    report.events = stats.event_count
    return report


def _find_stale_stages(settings: ModelSettings, previous_settings: ModelSettings) -> set[str]:
    stages = settings.find_changed_stages(previous_settings)
    if settings.is_auto or previous_settings.is_auto:
        stages |= {"hot", "neighbors"}  # A validation run overwrites the tables of these stages.
    return stages


def _store_ranks(db: Database, model: Model) -> None:
    store_macro_result(db, model, "item_ranks", t"rank_items()")
    store_macro_result(db, model, "user_ranks", t"rank_users()", enabled=model.settings.by == "user")
    # An evaluation baseline counts ratings from `relevant_rating` up. If no training rating reaches that threshold,
    # its lists are empty, which is not an error.
    is_baseline = model.settings.similarity == "none"
    if not is_baseline:
        data_checks.require_positive_interactions(db, model)


def _store_neighbors(
    db: Database, model: Model, measure: Measure, run: RunOptions, report: BuildReport, *, strict: bool
) -> Model:
    data_checks.validate_non_negative_values(db, model)
    model = features.store_features(db, model, report)
    builder = NeighborBuilder(db, model, measure, run)
    model = _store_biases_and_offsets(db, model, measure_reads_biases=builder.reads_biases)
    result = builder.store_neighbors(model, strict=strict)
    report.engine = result.engine
    report.neighbors = result.neighbor_count
    report.not_finite = result.non_finite_count
    return model


def _store_biases_and_offsets(db: Database, model: Model, *, measure_reads_biases: bool) -> Model:
    if not model.stats.has_biases:
        needs_biases = measure_reads_biases or model.settings.predicts_ratings
        store_macro_result(db, model, "biases", t"fit_biases()", enabled=needs_biases)
        model = publish_model(db, model.with_stats(has_biases=needs_biases), model)
    needs_offsets = model.settings.scoring in ("centered", "baseline")
    store_macro_result(db, model, "offsets", t"fit_offsets()", enabled=needs_offsets)
    return model


def _log_sample_neighbors(db: Database, model: Model) -> None:
    side = model.settings.by
    samples = db.fetch_rows(t"""
        SELECT query_id, string_agg(format('{{}} ({{:.4g}})', neighbor_id, similarity), ', ' ORDER BY rank)
        FROM {model.schema}.ranked_neighbors({side}) JOIN {model.schema}.members() ON query_id = member_id
        WHERE tie_rank <= 3 AND rank <= 5 GROUP BY query_id, tie_rank ORDER BY tie_rank
    """)
    for query_id, neighbors in samples:
        log.debug("Sample neighbors of %s %s: %s", side, query_id, neighbors)

"""Implements `tune`: scores settings on validation folds, which are split from the first test fold's training set."""

import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from statistics import fmean
from typing import Any, NamedTuple

from itemcf_db.catalog import models
from itemcf_db.database.executor import Database
from itemcf_db.errors import LimitError, OptionError
from itemcf_db.evaluation import splits
from itemcf_db.evaluation.backtest import Backtest, BacktestOptions
from itemcf_db.evaluation.holdout import EmptyFoldError
from itemcf_db.evaluation.scratch import Scratch, open_scratch
from itemcf_db.evaluation.search import Search
from itemcf_db.evaluation.search_space import SearchSpace
from itemcf_db.messages import CLI_STYLE
from itemcf_db.options.evaluation import SearchOptions, SplitOptions
from itemcf_db.options.execution import RunOptions
from itemcf_db.options.model import ModelSettings
from itemcf_db.options.rules import ListRules
from itemcf_db.progress import Terminated, counted_progress_step, log
from itemcf_db.training import data_checks, inheritance
from itemcf_db.training.fit import signals
from itemcf_db.training.similarity import measures

MAX_EVENTS = 4_000_000  # With more events, the trials use a sample of the users.
MAX_SCORED_USERS = 50_000  # The total over all validation folds.
# The search never varies these options, so every trial inherits their stored values.
INHERITED_OPTIONS = (
    "target",
    "together",
    "by",
    "events",
    "event_weight",
    "rating_scale",
    "max_user_items",
    "as_of",
    "min_support",
    "text_neighbors",
    "backfill",
    "hot_by",
)


class Trial(NamedTuple):
    settings: ModelSettings  # With the measure's defaults filled in.
    score: float
    coverage: float
    seconds: float


def tune_model(
    db: Database,
    model_name: str,
    model_options: Mapping[str, Any],
    options: SplitOptions,
    budget: SearchOptions,
    length: int,
    rules: ListRules,
    run: RunOptions,
) -> tuple[ModelSettings, list[dict[str, Any]]]:
    """Return the best settings, and one row of `tuning_trials` per trial. Ctrl-C returns the results so far."""
    start_time = time.monotonic()
    # `horizon` and `target` are split options here. The backtest applies them to each model.
    model_options = {**model_options, "horizon": None, "target": None}
    merged_options = inheritance.merge_options(db, model_name, model_options)
    pinned_options = _select_pinned_options(merged_options, ModelSettings.parse_options(model_options))
    stored_target = pinned_options.pop("target", None)
    pinned_settings = ModelSettings(**pinned_options)
    options = splits.choose_split(
        db,
        replace(options, target=options.target or stored_target),
        is_basket_model=pinned_settings.together == "basket",
        allow_repeats=bool(rules.repeats),
    )
    data_checks.validate_rating_codes(db, "ratings", pinned_settings)
    incumbent = _select_incumbent(db, model_name, merged_options, pinned_options)
    shared_settings = replace(pinned_settings, target=options.target)
    backtest_options = BacktestOptions(options, length, rules, run, shared_settings)

    with ExitStack() as stack, counted_progress_step("Tuning") as report_progress:
        backtests = _open_backtests(db, stack, backtest_options)
        baselines = [backtests[0].popular_settings]
        if trending_settings := backtests[-1].find_trending_settings():
            baselines.append(trending_settings)
        pinned_options = _install_sql_files(backtests, pinned_options)
        space = _create_search_space(backtests[0].db, options, baselines[-1].hot_window, pinned_options)
        search = Search(space, baselines, incumbent, budget.trials, options.seed)
        trials = _run_search(search, backtests, options.metric, budget, start_time, report_progress)

    best_settings = _restore_sql_paths(search.best_settings, pinned_settings)
    if best_settings.is_auto and not best_settings.horizon:
        best_settings = replace(best_settings, horizon=merged_options.get("horizon"))
    rows = [_convert_to_row(trial, number, options.metric, length) for number, trial in enumerate(trials, 1)]
    return best_settings, rows


def _select_pinned_options(merged_options: dict[str, Any], requested_options: dict[str, Any]) -> dict[str, Any]:
    """Return the options that every trial has: the requested ones, and the inherited ones that are not searched."""
    defaults = ModelSettings()
    inherited = {name: merged_options[name] for name in INHERITED_OPTIONS if name in merged_options}
    if isinstance(merged_options.get("min_rating"), float):  # The search chooses only between the midpoint and "none".
        inherited["min_rating"] = merged_options["min_rating"]
    pinned_options = {name: value for name, value in inherited.items() if value != getattr(defaults, name)}
    pinned_options |= {name: merged_options[name] for name in requested_options}
    if "params" in requested_options:  # A stored parameter that is not requested is searched.
        pinned_options["params"] = requested_options["params"]
    return pinned_options


def _select_incumbent(
    db: Database, model_name: str, merged_options: dict[str, Any], pinned_options: dict[str, Any]
) -> ModelSettings | None:
    """Return the stored model's settings as changed by the options, or None if the options exclude that model."""
    model = models.read_model(db, model_name)
    if not model:
        return None
    if "similarity" not in pinned_options:
        try:
            return ModelSettings(**merged_options)
        except OptionError:  # For example, `signals` with a plain model. The search can choose another measure.
            return None
    stored_settings = model.settings
    pinned_settings = ModelSettings(**pinned_options)
    compared_options = {*INHERITED_OPTIONS, *pinned_options} - {"target"}
    expected_values = {name: getattr(pinned_settings, name) for name in compared_options}
    expected_values["params"] = stored_settings.params | pinned_settings.params
    if all(getattr(stored_settings, name) == value for name, value in expected_values.items()):
        return stored_settings
    return None


def _open_backtests(db: Database, stack: ExitStack, options: BacktestOptions) -> list[Backtest]:
    """Return a backtest for each non-empty validation fold. `stack` closes their scratch databases."""
    split = options.split

    def enter_scratch() -> Scratch:
        return stack.enter_context(open_scratch(db, options.shared_settings, split.test))

    first_scratch = enter_scratch()
    # The test fold is defined before any sampling, so that `evaluate` with the same options holds out the same events.
    test_fold = splits.create_test_folds(first_scratch, split, allow_repeats=options.allow_repeats)[0]
    event_count = db.fetch_value("SELECT count(*) FROM cf_work.events()")
    if event_count > MAX_EVENTS and not split.sample_users:
        user_share = MAX_EVENTS / event_count
        log.info("Tuning on %.0f%% of the users.", 100 * user_share)
        test_fold = splits.sample_fold(first_scratch, test_fold, SplitOptions(sample_users=user_share, seed=split.seed))
    folds = splits.create_validation_folds(first_scratch.db, test_fold, split, allow_repeats=options.allow_repeats)

    options = replace(options, max_users=MAX_SCORED_USERS // len(folds))
    backtests = []
    for fold in folds:
        scratch = first_scratch if fold is folds[0] else enter_scratch()
        try:
            backtests.append(Backtest(scratch, fold, options))
        except EmptyFoldError as error:
            if fold is folds[-1] and not backtests:
                raise OptionError(t"There are too few events for a validation split. {error}") from error
    return backtests


def _install_sql_files(backtests: list[Backtest], pinned_options: dict[str, Any]) -> dict[str, Any]:
    """Install the pinned .sql files in each scratch database, and return the options with macro names for paths."""
    pinned_settings = ModelSettings(**pinned_options)
    resolved_options = dict(pinned_options)
    for backtest in backtests:
        if "similarity" in pinned_options:
            resolved_options["similarity"] = measures.resolve_measure(backtest.db, pinned_settings)[0].similarity
        if "signals" in pinned_options:
            pinned_signals = signals.resolve_signals(backtest.db, pinned_settings.signals)
            resolved_options["signals"] = tuple(signal.name for signal in pinned_signals)
    return resolved_options


def _restore_sql_paths(settings: ModelSettings, pinned_settings: ModelSettings) -> ModelSettings:
    """Reverse `_install_sql_files` for `settings`, because the source database has not installed the files yet."""
    if pinned_settings.similarity.lower().endswith(".sql") and settings.similarity != "none":
        settings = replace(settings, similarity=pinned_settings.similarity)
    if pinned_settings.signals and settings.is_auto:
        settings = replace(settings, signals=pinned_settings.signals)
    return settings


def _create_search_space(
    db: Database, options: SplitOptions, trending_window: str | None, pinned_options: dict[str, Any]
) -> SearchSpace:
    """`db` is the scratch database of a backtest."""
    custom_measures = measures.read_custom_macros(db)
    custom_signals = sorted(measures.read_custom_macros(db, signals.SUFFIX))
    built_in_signals = [
        signal.name for signal in signals.list_built_in_signals() if signal.offered in ("asked", "untimed")
    ]
    (stats,) = db.fetch_records("FROM cf_work.search_space_stats()")
    return SearchSpace(
        measures=measures.get_built_in_macros() | custom_measures,
        custom_measures=sorted(custom_measures),
        optional_signals=custom_signals + built_in_signals,
        fit_for="last" if options.split == "last" else "returns",
        item_count=stats["item_count"],
        span_seconds=stats["span_seconds"],
        trending_window=trending_window,
        has_dislikes=stats["has_dislikes"],
        has_weights=stats["has_weights"],
        pinned_options=pinned_options,
    )


def _run_search(
    search: Search,
    backtests: list[Backtest],
    metric: str,
    budget: SearchOptions,
    start_time: float,
    report_progress: Callable[[float], None],
) -> list[Trial]:
    """Run trials until `budget` is spent or the user presses Ctrl-C. `start_time` is a value of `time.monotonic`."""
    min_trial_count = len(search.baselines) + 1  # The baselines and the default settings run whatever the budget.
    if search.incumbent:
        min_trial_count += 1
    trials: list[Trial] = []
    try:
        for settings in search:
            try:
                trial = _run_trial(backtests, settings, metric)
            except (OptionError, LimitError) as error:
                reason = error.render(CLI_STYLE)
                if settings is search.incumbent:
                    log.warning("The stored model's settings cannot be evaluated on this split. %s", reason)
                elif not trials:
                    raise
                log.debug("Skipped %s: %s", settings, reason)
                continue
            if search.has_score(trial.settings):  # With its defaults filled in, it duplicates an earlier trial.
                continue
            search.record_score(trial.settings, trial.score)
            trials.append(trial)
            log.debug("Trial %d: %.4f with %s", len(trials), trial.score, trial.settings)
            progress = max(len(trials) / budget.trials, (time.monotonic() - start_time) / budget.timeout)
            report_progress(min(progress, 1))
            if progress >= 1 and len(trials) >= min_trial_count:
                _warn_about_timeout(len(trials), budget)
                break
    except KeyboardInterrupt as interrupt:
        if not trials or isinstance(interrupt, Terminated):
            raise
        log.warning(
            "Stopped after %d trials. Building the best settings so far; press Ctrl-C again to keep the old model.",
            len(trials),
        )
    return trials


def _warn_about_timeout(trial_count: int, budget: SearchOptions) -> None:
    if trial_count < budget.trials:
        log.warning(
            "--timeout %g stopped the search after %d of %d trials. A longer timeout may find better settings.",
            budget.timeout,
            trial_count,
            budget.trials,
        )


def _run_trial(backtests: list[Backtest], settings: ModelSettings, metric: str) -> Trial:
    """Score `settings` by the mean of `metric` over the tested users of all folds."""
    start_time = time.monotonic()
    metric_sum = 0.0
    user_count = 0
    coverages = []
    for backtest in backtests:
        built = backtest.build(settings)
        lists = backtest.store_lists(built)
        user_metrics = backtest.store_user_metrics(lists)
        ((fold_sum, fold_user_count),) = backtest.db.fetch_rows(
            t"SELECT sum({metric:id}), count(*) FROM {user_metrics}"
        )
        metric_sum += fold_sum
        user_count += fold_user_count
        coverages.append(backtest.compute_catalog_metrics(lists)["coverage"] or 0)
    return Trial(
        settings=built.resolved_settings,
        # The last digits of a parallel sum vary between runs, and must not influence the search.
        score=round(metric_sum / user_count, 10),
        coverage=fmean(coverages),
        seconds=round(time.monotonic() - start_time, 3),
    )


def _convert_to_row(trial: Trial, number: int, metric: str, list_length: int) -> dict[str, Any]:
    return {
        "trial": number,
        "score": trial.score,
        "coverage": trial.coverage,
        "similarity": trial.settings.similarity,
        "settings": str(trial.settings),
        "seconds": trial.seconds,
        "metric": metric,
        "n": list_length,
    }

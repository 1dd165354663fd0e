"""Implements `evaluate`: scores models and baselines on each test fold, and compares them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from itertools import product
from typing import Any

from itemcf_db.catalog.models import read_model
from itemcf_db.database.executor import Database
from itemcf_db.errors import OptionError
from itemcf_db.evaluation import splits, summary
from itemcf_db.evaluation.backtest import Backtest, BacktestOptions, Lists
from itemcf_db.evaluation.competitors import Competitor, store_competitor_lists, validate_competitors
from itemcf_db.evaluation.holdout import EmptyFoldError
from itemcf_db.evaluation.results import (
    ABLATED_RULES,
    ResultCollector,
    ResultRow,
    format_ablation_name,
    open_result_collector,
)
from itemcf_db.evaluation.scratch import Scratch, open_scratch
from itemcf_db.evaluation.split_frames import SplitFrames, fetch_split_frames
from itemcf_db.evaluation.splits import Fold
from itemcf_db.messages import CLI_STYLE, Option
from itemcf_db.options.evaluation import SplitOptions
from itemcf_db.options.execution import RunOptions
from itemcf_db.options.model import AUTO, ModelSettings
from itemcf_db.options.parsers import ensure_list
from itemcf_db.options.rules import ListRules
from itemcf_db.progress import counted_progress_step, log
from itemcf_db.training import data_checks
from itemcf_db.training.inheritance import resolve_settings
from itemcf_db.training.similarity import measures

FIT_OPTIONS = frozenset(field.name for field in fields(ModelSettings) if field.metadata["stage"] == "fit")
BASELINE_NAMES = ("popular", "random", "trending", "interest", "repeat")


def resolve_compared_models(db: Database, model_name: str, options: dict[str, Any]) -> dict[str, ModelSettings]:
    """Return the settings to evaluate, by row name: one entry for each combination of `similarity` and `k`."""
    # `horizon` and `target` are split options here. The backtest applies them to each model.
    requested = ModelSettings.select_options(options | {"horizon": None, "target": None})
    stored_model = read_model(db, model_name)
    if stored_model and not stored_model.settings.is_auto and requested.keys() & FIT_OPTIONS:
        # Only a fitted model has these options. Switching to one is safe, because `evaluate` replaces no model.
        requested.setdefault("similarity", AUTO)
    similarities = _parse_compared_values(requested, "similarity")
    k_values = _parse_compared_values(requested, "k")

    models = {}
    for similarity, k in product(similarities, k_values):
        overrides = {"similarity": similarity, "k": k, "reset": options.get("reset")}
        settings = resolve_settings(db, model_name, requested | overrides)
        name_parts = []
        if len(similarities) > 1:
            name_parts.append(settings.similarity)
        if len(k_values) > 1:
            name_parts.append(f"k={settings.k}")
        models[" ".join(name_parts) or summary.DEFAULT_ROW_NAME] = settings
    return _distribute_params(db, models) if len(similarities) > 1 else models


def evaluate_models(
    db: Database,
    models: dict[str, ModelSettings],
    options: SplitOptions,
    length: int,
    rules: ListRules,
    run: RunOptions,
    competitors: Mapping[str, Competitor] = frozendict(),
) -> list[ResultRow]:
    """Return one row for each of `models`, `competitors` and the baselines, with the columns of `evaluations`."""
    model_row_names = []
    for name in models:
        model_row_names += [name, *(format_ablation_name(name, rule) for rule in ABLATED_RULES)]
    validate_competitors(competitors, {*model_row_names, *BASELINE_NAMES}, options)
    backtest_options = _resolve_backtest_options(db, models, options, length, rules, run)
    options = backtest_options.split
    first_model_name = next(iter(models))
    with (
        open_result_collector(db, [*model_row_names, *competitors]) as results,
        counted_progress_step("Evaluating") as report_progress,
    ):
        folds = _evaluate_folds(db, models, competitors, backtest_options, results, report_progress)
        rows = results.compute_rows(options.metric)
        gains_over_model = results.compute_gains_over(first_model_name, options.metric) if competitors else {}

    split_description = summary.format_split(options, rules, folds[0])
    log.info("Split: %s", split_description)
    rows_by_name = {row["name"]: row for row in rows}
    for row in rows:
        row.update(metric=options.metric, n=length, split=split_description)
        if not rules.repeats:
            row.pop("new_precision", None)  # Without repeats, it equals `precision`.
        if row["name"] in models:
            log.info("%s: %s", "Settings" if len(models) == 1 else row["name"], row["settings"])
            row["verdict"] = summary.format_verdict(row, rows_by_name)
        elif row["name"] in competitors:
            row["verdict"] = summary.format_verdict(row, rows_by_name)
            if gain := gains_over_model.get(row["name"]):
                row["verdict"] += f" {summary.format_competitor_comparison(first_model_name, gain)}"

    summary.warn_about_cold_users(rows[0], options)
    has_timestamps = "trending" in rows_by_name
    if has_timestamps and all(settings.is_auto and settings.fit_for == "returns" for settings in models.values()):
        summary.warn_about_fit_objective(options)
    summary.warn_about_excluded_repeats(results.repeat_share, options, rules)
    return rows


def split_events(
    db: Database,
    models: dict[str, ModelSettings],
    options: SplitOptions,
    rules: ListRules,
    run: RunOptions,
    fold_number: int | None,
) -> SplitFrames:
    """Return a fold that `evaluate_models` would test on. `fold_number` counts from 1, and is optional for one fold."""
    backtest_options = _resolve_backtest_options(db, models, options, 1, rules, run)
    split = backtest_options.split
    with open_scratch(db, backtest_options.shared_settings, split.test) as scratch:
        folds = splits.create_test_folds(scratch, split, allow_repeats=backtest_options.allow_repeats)
        if fold_number is None and len(folds) == 1:
            fold_number = 1
        if fold_number is None or fold_number > len(folds):
            raise OptionError(
                t"{Option('fold')} must be from 1 to {len(folds)}, the number of folds of this split; "
                t"got {fold_number}."
            )
        return fetch_split_frames(Backtest(scratch, folds[fold_number - 1], backtest_options))


def _resolve_backtest_options(
    db: Database,
    models: dict[str, ModelSettings],
    options: SplitOptions,
    length: int,
    rules: ListRules,
    run: RunOptions,
) -> BacktestOptions:
    # The compared models differ only in `similarity`, `k` and `params`.
    first_settings = next(iter(models.values()))
    options = splits.choose_split(
        db,
        replace(options, target=options.target or first_settings.target),
        is_basket_model=first_settings.together == "basket",
        allow_repeats=bool(rules.repeats),
    )
    for settings in models.values():
        data_checks.validate_rating_codes(db, "ratings", settings)
    return BacktestOptions(options, length, rules, run, replace(first_settings, target=options.target))


def _parse_compared_values(options: dict[str, Any], name: str) -> list[str] | list[None]:
    """Return the distinct values of the option `name`, a list or comma-separated text, or [None] if it is unset."""
    if name not in options:
        return [None]
    values = []
    for text in map(str, ensure_list(options[name])):
        if text.endswith(".sql"):  # A path can contain commas.
            values.append(text)
        else:
            values.extend(part.strip() for part in text.split(","))
    if not values:
        raise OptionError(t"{Option(name)} requires at least one value; got an empty list.")
    return list(dict.fromkeys(values))


def _distribute_params(db: Database, models: dict[str, ModelSettings]) -> dict[str, ModelSettings]:
    """Remove from each model the `params` that only other models' measures declare.

    A parameter that no measure declares is kept, so that the build rejects it.
    """
    known_measures = measures.get_built_in_macros() | measures.read_custom_macros(db)
    known_measures[AUTO] = measures.find_measure(db, AUTO)
    declared_params = {
        name: set(known_measures[settings.similarity].parameters)
        for name, settings in models.items()
        if settings.similarity in known_measures
    }
    all_declared_params = set().union(*declared_params.values())

    distributed = dict(models)  # The parameters of a .sql file are not known yet, so its model keeps all `params`.
    for name, declared in declared_params.items():
        foreign_params = all_declared_params - declared
        params = {param: value for param, value in models[name].params.items() if param not in foreign_params}
        distributed[name] = replace(models[name], params=params)
    return distributed


def _evaluate_folds(
    db: Database,
    models: dict[str, ModelSettings],
    competitors: Mapping[str, Competitor],
    options: BacktestOptions,
    results: ResultCollector,
    report_progress: Callable[[float], None],
) -> list[Fold]:
    """Add the metrics of every non-empty test fold to `results`, and return all the folds."""
    empty_fold_errors: list[EmptyFoldError] = []

    def evaluate_fold(scratch: Scratch, fold_index: int) -> None:
        try:
            backtest = Backtest(scratch, folds[fold_index], options)
        except EmptyFoldError as error:
            empty_fold_errors.append(error)
        else:
            _FoldEvaluator(backtest, fold_index, options, results).score_all(models, competitors)
        report_progress((fold_index + 1) / len(folds))

    # Defining the folds requires a scratch database, which the first fold then uses.
    with open_scratch(db, options.shared_settings, options.split.test) as scratch:
        folds = splits.create_test_folds(scratch, options.split, allow_repeats=options.allow_repeats)
        evaluate_fold(scratch, 0)
    for fold_index in range(1, len(folds)):
        with open_scratch(db, options.shared_settings, options.split.test) as scratch:
            evaluate_fold(scratch, fold_index)

    if len(empty_fold_errors) == len(folds):
        raise empty_fold_errors[0]
    for error in empty_fold_errors:
        log.warning("Skipped a fold. %s", error.render(CLI_STYLE))
    return folds


@dataclass(frozen=True)
class _FoldEvaluator:
    """Scores the baselines, the competitors and the models on one fold, and adds their metrics to `results`."""

    backtest: Backtest
    fold_index: int
    options: BacktestOptions
    results: ResultCollector

    def score_all(self, models: dict[str, ModelSettings], competitors: Mapping[str, Competitor]) -> None:
        self.results.add_fold(self.backtest)
        baseline_lists = self._score_baselines()
        if competitors:
            train = fetch_split_frames(self.backtest).train
            for name, function in competitors.items():
                lists = store_competitor_lists(self.backtest, name, function, train, baseline_lists)
                self._score_lists(name, "a competitor", lists)
        for name, settings in models.items():
            self._score_model(name, settings)

    def _score_baselines(self) -> Lists:
        """Return the lists of a baseline whose model is still the current one."""
        backtest = self.backtest
        rules_without_repeats = replace(self.options.rules, repeats=0)
        trending_settings = backtest.find_trending_settings()

        baseline = backtest.build(backtest.popular_settings)
        baseline_lists = backtest.store_lists(baseline, rules_without_repeats)
        self._score_lists("popular", str(baseline.requested_settings), baseline_lists)

        random_metrics = backtest.store_random_user_metrics(baseline_lists)
        self.results.add_user_metrics("random", self.fold_index, backtest.db, random_metrics)
        self.results.add_fold_metrics("random", "the expected value of a random list", {})

        # The remaining baselines are backfilled with the trending items if there are any, else with the popular ones.
        if trending_settings:
            baseline = backtest.build(trending_settings)
            baseline_lists = backtest.store_lists(baseline, rules_without_repeats)
            self._score_lists("trending", str(trending_settings), baseline_lists)
        if self.options.split.target and self.options.split.split != "basket":  # A cart has only target events.
            interest_lists = backtest.store_interest_lists(baseline_lists)
            self._score_lists("interest", "what the user looked at, and has not taken", interest_lists)
        if self.options.allow_repeats:
            list_length = self.options.list_length
            repeat_lists = backtest.store_lists(baseline, replace(self.options.rules, repeats=list_length))
            self._score_lists("repeat", f"{baseline.requested_settings} --repeats {list_length}", repeat_lists)
        return baseline_lists

    def _score_model(self, name: str, requested_settings: ModelSettings) -> None:
        rules = self.options.rules
        built = self.backtest.build(requested_settings)
        settings = built.resolved_settings
        if settings.neighborhood != "rated":  # That neighborhood predicts ratings, but cannot rank items.
            self._score_lists(name, str(settings), self.backtest.store_lists(built))
            for rule, disabled_value in ABLATED_RULES.items():
                if getattr(rules, rule):
                    lists = self.backtest.store_lists(built, replace(rules, **{rule: disabled_value}))
                    self._score_lists(format_ablation_name(name, rule), str(settings), lists)
        if settings.predicts_ratings:
            self.results.add_fold_metrics(name, str(settings), self.backtest.compute_rating_metrics(built))

    def _score_lists(self, name: str, settings: str, lists: Lists) -> None:
        user_metrics = self.backtest.store_user_metrics(lists)
        self.results.add_user_metrics(name, self.fold_index, self.backtest.db, user_metrics)
        self.results.add_fold_metrics(name, settings, self.backtest.compute_list_metrics(lists, user_metrics))

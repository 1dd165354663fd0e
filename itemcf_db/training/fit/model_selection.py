"""Fitting the score: one set of weights for each kind of case, which is kept if it holds up against its baseline."""

from typing import NamedTuple

from itemcf_db.catalog.model_schema import publish_model
from itemcf_db.catalog.records import FIT_STATS, Model
from itemcf_db.database.executor import Database
from itemcf_db.options.execution import RunOptions
from itemcf_db.training.fit import signals
from itemcf_db.training.fit.signals import NEIGHBORS_SIGNAL, Signal, SignalWeights, WeightSets
from itemcf_db.training.fit.validation import CaseKind, ValidationRun
from itemcf_db.training.report import Comparison, FitReport
lazy from itemcf_db.training.fit.candidates import CandidateScorer
lazy from itemcf_db.training.fit.term_matrix import TermMatrix
lazy from itemcf_db.training.fit.trials import Trials, measure_overlap
lazy from itemcf_db.training.fit.weights import fit_repeat_weights, fit_weights, scale_item_weights

MIN_CASES = 50  # With fewer sessions or returning users, the other set of weights serves both.
# The history signals are kept unless their ndcg is significantly below this share of the base signal's.
MIN_SHARE_OF_BASE_NDCG = 0.95
# The item signals are scaled down by these factors in turn, while the ndcg is significantly above this share of the
# unscaled one's. Without that test, noise in the folds would select factors that cost several percent.
POPULARITY_SCALES = (1, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4)
MIN_SHARE_OF_FITTED_NDCG = 0.995
POPULARITY_SIGNAL = "popularity"


class FitResult(NamedTuple):
    model: Model
    weights: WeightSets  # All are empty if the model stays plain.
    report: FitReport


def fit_score(db: Database, plain_model: Model, requested_signals: list[Signal], run: RunOptions) -> FitResult:
    """Fit a score for `plain_model`, whose feedback is prepared.

    The validation run overwrites the model's ranks, neighbors and signal tables, so the caller must store them again.
    """
    validation = ValidationRun(db, plain_model)
    report = FitReport(
        periods=len(validation.folds) if validation.has_timestamps or validation.predicts_last_step else 0
    )
    weights = WeightSets({}, {}, {})
    tables = validation.store_folds()
    if validation.has_enough_users(tables):
        if validation.has_timestamps:
            validation.select_half_life(tables)
        report.repeat_share = validation.compute_repeat_share(tables)
        met_requirements = validation.find_met_requirements(tables, report.repeat_share)
        candidate_signals = signals.select_candidate_signals(plain_model, requested_signals, met_requirements)
        with CandidateScorer(validation, tables, candidate_signals, run).open_matrices() as matrices:
            weights = _WeightSelector(validation, candidate_signals, report).select_weight_sets(matrices)
    validation.drop_tables()

    model = plain_model
    if fitted_signals := weights.list_signals():
        model = _make_fitted_model(plain_model, validation, weights)
        report.weights, report.session_weights, report.new_user_weights = (
            {signal.name: weight for signal, weight in weight_set.items()} for weight_set in weights
        )
        report.descriptions = {signal.name: signal.summary for signal in fitted_signals}
        report.half_life = model.stats.trend_half_life
        report.is_personal = bool(model.stats.history_signals)
    return FitResult(publish_model(db, model, validation.model), weights, report)


def _make_fitted_model(plain_model: Model, validation: ValidationRun, weights: WeightSets) -> Model:
    stats = {name: getattr(validation.model.stats, name) for name in FIT_STATS}
    stats["history_signals"] = [signal.name for signal in weights.list_signals() if signal.is_history_signal]
    return plain_model.with_stats(**stats, now=validation.reference_time)


class _WeightSelector:
    """Selects the sets of weights, and records their results in `report`."""

    def __init__(self, validation: ValidationRun, candidate_signals: list[Signal], report: FitReport) -> None:
        self._validation = validation
        self._report = report
        self._signals_by_name = {signal.name: signal for signal in candidate_signals}
        self._base_signal = self._signals_by_name[str(validation.model.stats.base_signal)]
        self._base_weights = {self._base_signal: 1.0}
        self._repeat_signals = [signal for signal in candidate_signals if "repeats" in signal.requirements]
        self._new_item_signals = [signal for signal in candidate_signals if signal not in self._repeat_signals]

    def select_weight_sets(self, matrices: dict[CaseKind, TermMatrix]) -> WeightSets:
        validation = self._validation
        returning_cases = matrices[CaseKind.RETURNING]
        session_cases = matrices[CaseKind.SESSION]
        if validation.predicts_last_step:
            weights = self._select_session_weights(session_cases)
            if self._report.session:
                self._report.fitted, self._report.baseline_ndcg = self._report.session
            return WeightSets(weights, weights, self._base_weights)
        if not validation.has_timestamps:
            weights = self._select_untimed_weights(returning_cases)
            return WeightSets(weights, weights, self._base_weights if weights else {})

        new_user_weights = self._select_new_user_weights(matrices[CaseKind.NEW_USER])
        if len(session_cases.user_keys) < MIN_CASES:
            weights = self._select_returning_weights(returning_cases)
            return WeightSets(weights, weights, new_user_weights)
        session_weights = self._select_session_weights(session_cases)
        if len(returning_cases.user_keys) < MIN_CASES:
            return WeightSets(session_weights, session_weights, new_user_weights)
        return WeightSets(self._select_returning_weights(returning_cases), session_weights, new_user_weights)

    def _select_returning_weights(self, cases: TermMatrix) -> SignalWeights:
        """Return the most personal weights that are nearly the best, or the base signal if that is better."""
        weights = self._base_weights
        if cases.tested_count:
            report = self._report
            new_items = cases.drop_repeats()
            returning_signals = [signal for signal in self._new_item_signals if signal.offered != "sessions"]
            weights = self._personalize_weights(new_items, fit_weights(new_items, returning_signals, self._base_signal))
            weights, (report.fitted, report.baseline_ndcg) = self._compare_to_base_signal(new_items, weights)
            report.overlap = measure_overlap(self._validation.db, self._validation.model, new_items, weights)
        return self._add_repeat_weights(cases, weights)

    def _select_session_weights(self, cases: TermMatrix) -> SignalWeights:
        weights = self._base_weights
        if cases.tested_count:
            new_items = cases.drop_repeats()
            is_time_split = self._validation.splits_sessions
            weights = fit_weights(new_items, self._new_item_signals, self._base_signal, refits=is_time_split)
            if is_time_split:
                weights = self._personalize_weights(new_items, weights)
            weights, self._report.session = self._compare_to_base_signal(new_items, weights)
        return self._add_repeat_weights(cases, weights)

    def _select_untimed_weights(self, cases: TermMatrix) -> SignalWeights:
        """Return the fitted weights if they are significantly better than the plain model, and otherwise nothing."""
        if not cases.tested_count:
            return {}
        new_items = cases.drop_repeats()
        weights = fit_weights(new_items, self._new_item_signals, self._base_signal)
        trials = self._run_trials(new_items, [weights, {self._signals_by_name[NEIGHBORS_SIGNAL]: 1.0}])
        self._report.fitted, self._report.baseline_ndcg = trials.mean_ndcgs
        if not trials.is_significantly_better(0, 1):
            return {}
        self._report.overlap = measure_overlap(self._validation.db, self._validation.model, new_items, weights)
        return self._add_repeat_weights(cases, weights)

    def _select_new_user_weights(self, cases: TermMatrix) -> SignalWeights:
        """Return the better of a fitted mix and popularity, if that is significantly better than the trend alone."""
        if cases.tested_count < MIN_CASES:
            return self._base_weights
        item_signals = [signal for signal in self._new_item_signals if not signal.is_history_signal]
        trial_weights = [
            self._base_weights,
            fit_weights(cases, item_signals, self._base_signal),
            {self._base_signal: 0.0, self._signals_by_name[POPULARITY_SIGNAL]: 1.0},
        ]
        trials = self._run_trials(cases, trial_weights)
        best_trial = trials.mean_ndcgs.index(max(trials.mean_ndcgs))
        if not (best_trial and trials.is_significantly_better(best_trial, 0)):
            best_trial = 0
        self._report.new_user = Comparison(trials.mean_ndcgs[best_trial], trials.mean_ndcgs[-1])
        return trial_weights[best_trial]

    def _personalize_weights(self, cases: TermMatrix, weights: SignalWeights) -> SignalWeights:
        """Scale the item signals down as far as the lists stay nearly as good as the best."""
        trial_weights = [scale_item_weights(weights, factor) for factor in POPULARITY_SCALES]
        trials = self._run_trials(cases, trial_weights)
        for trial in range(1, len(trial_weights)):
            if not trials.is_significantly_better(trial, 0, 1 / MIN_SHARE_OF_FITTED_NDCG):
                return trial_weights[trial - 1]
        return trial_weights[-1]

    def _compare_to_base_signal(self, cases: TermMatrix, weights: SignalWeights) -> tuple[SignalWeights, Comparison]:
        """Return `weights`, unless they are significantly worse than the base signal alone, and the ndcg of both."""
        trials = self._run_trials(cases, [weights, self._base_weights])
        is_worse = trials.is_significantly_better(1, 0, MIN_SHARE_OF_BASE_NDCG)
        return self._base_weights if is_worse else weights, Comparison(*trials.mean_ndcgs)

    def _add_repeat_weights(self, cases: TermMatrix, weights: SignalWeights) -> SignalWeights:
        return fit_repeat_weights(cases, weights, self._repeat_signals) if self._repeat_signals else weights

    def _run_trials(self, cases: TermMatrix, trial_weights: list[SignalWeights]) -> Trials:
        return Trials(self._validation.db, self._validation.model, cases, trial_weights)

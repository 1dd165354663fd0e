"""Fitting one set of weights on a `TermMatrix`."""

import numpy as np

from itemcf_db.training.fit.optimizer import FloatArray, QuadraticModel, SoftmaxProblem
from itemcf_db.training.fit.signals import NEIGHBORS_SIGNAL, Signal, SignalWeights, list_neighbor_tables
from itemcf_db.training.fit.term_matrix import TermMatrix

WEIGHT_DECIMALS = 3
REFIT_CANDIDATE_COUNT = 30
MIN_HISTORY_WEIGHT = 0.1  # If the history signals get less in total, the signal `neighbors` gets at least this much.
MIN_SCALE_FACTOR = 0.2  # The lower bound on the common factor of the weights that `fit_repeat_weights` keeps.
# An additional neighbor table is kept if it raises the log-likelihood by this much for each case, and in total.
MIN_TABLE_GAIN_PER_CASE = 0.005
MIN_TABLE_GAIN = 2


def fit_weights(
    matrix: TermMatrix, signals: list[Signal], base_signal: Signal, *, refits: bool = False
) -> SignalWeights:
    """Fit `signals`, without the neighbor tables that gain too little. `base_signal` is returned even with a 0.

    With `refits`, a second fit on each case's best candidates suits the weights to the top of a list.
    """
    prior = np.array([float(signal == base_signal) for signal in signals])
    lower_bounds = np.array([_get_lower_bound(signal, base_signal) for signal in signals])
    is_kept = np.ones(len(signals), bool)
    problem = _create_problem(matrix, signals, prior)
    weights, model = problem.solve(lower_bounds, is_kept, prior)
    if refits:
        top_candidates = matrix.keep_top_rows(dict(zip(signals, weights, strict=True)), REFIT_CANDIDATE_COUNT)
        problem = _create_problem(top_candidates, signals, prior)
        weights, model = problem.solve(lower_bounds, is_kept, weights)

    min_gain = max(MIN_TABLE_GAIN, MIN_TABLE_GAIN_PER_CASE * problem.case_count)
    is_kept = _eliminate_tables(model, signals, lower_bounds, min_gain)
    if weights[~is_kept].any():
        weights, _ = problem.solve(lower_bounds, is_kept, model.minimize(lower_bounds, is_kept)[0])
    is_history = np.array([signal.is_history_signal for signal in signals])
    if is_history.any() and weights[is_history].sum() < MIN_HISTORY_WEIGHT:
        lower_bounds[[signal.name for signal in signals].index(NEIGHBORS_SIGNAL)] = MIN_HISTORY_WEIGHT
        weights, _ = problem.solve(lower_bounds, is_kept, weights)
    return {base_signal: 0.0} | _round_weights(dict(zip(signals, weights, strict=True)))


def fit_repeat_weights(matrix: TermMatrix, weights: SignalWeights, repeat_signals: list[Signal]) -> SignalWeights:
    """Add `repeat_signals`. `weights` may change only by a common factor, so unseen items keep their order."""
    columns = [matrix.compute_scores(weights), *map(matrix.get_terms, repeat_signals)]
    prior = np.array([1.0] + [0.0] * len(repeat_signals))
    problem = SoftmaxProblem(columns, matrix.row_counts, matrix.is_hit, prior)
    (scale_factor, *added_weights), _ = problem.solve(MIN_SCALE_FACTOR * prior, np.ones(len(prior), bool), prior)
    scaled_weights = {
        signal: round(float(scale_factor) * weight, WEIGHT_DECIMALS) for signal, weight in weights.items()
    }
    return scaled_weights | _round_weights(dict(zip(repeat_signals, added_weights, strict=True)))


def scale_item_weights(weights: SignalWeights, factor: float) -> SignalWeights:
    return {
        signal: weight if signal.is_history_signal else round(factor * weight, WEIGHT_DECIMALS)
        for signal, weight in weights.items()
    }


def _create_problem(matrix: TermMatrix, signals: list[Signal], prior: FloatArray) -> SoftmaxProblem:
    return SoftmaxProblem([matrix.get_terms(signal) for signal in signals], matrix.row_counts, matrix.is_hit, prior)


def _eliminate_tables(
    model: QuadraticModel, signals: list[Signal], lower_bounds: FloatArray, min_gain: float
) -> np.typing.NDArray[np.bool_]:
    """Drop the table that gains least until all gain `min_gain`, and return which of `signals` remain."""
    is_kept = np.ones(len(signals), bool)
    masks = {
        table: np.array([signal.neighbor_table != table for signal in signals])
        for table in list_neighbor_tables(signals)
    }
    _, current_loss = model.minimize(lower_bounds, is_kept)
    while masks:
        loss, table = min((model.minimize(lower_bounds, is_kept & mask)[1], table) for table, mask in masks.items())
        if loss - current_loss >= min_gain:
            break
        is_kept &= masks.pop(table)
        current_loss = loss
    return is_kept


def _get_lower_bound(signal: Signal, base_signal: Signal) -> float:
    is_unbounded = signal.allows_negative_weight and not signal.is_history_signal
    return -np.inf if is_unbounded else 0.0


def _round_weights(weights: SignalWeights) -> SignalWeights:
    """Round `weights`, and omit those that become 0."""
    return {signal: rounded for signal, weight in weights.items() if (rounded := round(float(weight), WEIGHT_DECIMALS))}

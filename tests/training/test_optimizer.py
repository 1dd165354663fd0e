"""Newton's method for the weights, against a derivative-free minimization of the loss as documented."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import logsumexp

from itemcf_db.training.fit.optimizer import SoftmaxProblem

CASE_COUNT = 300
CASE_SIZE = 15
PRIOR = np.array([1.0, 0, 0])
LOWER_BOUNDS = np.array([0, -np.inf, 0])


def create_problem(seed):
    """Return the problem and its loss function. The true weight of the last signal is below its bound."""
    generator = np.random.default_rng(seed)
    terms = generator.gamma(2, size=(CASE_COUNT, CASE_SIZE, 3))
    hits = generator.random((CASE_COUNT, CASE_SIZE)) < 0.01 * np.exp(terms @ [0.6, -0.3, -0.5] + 1.5)
    sample_weights = np.sqrt(hits.sum(axis=1))
    sample_weights /= sample_weights[sample_weights > 0].mean()

    def compute_loss(weights):
        scores = terms @ weights
        normalizers = logsumexp(np.pad(scores, [(0, 0), (0, 1)], constant_values=np.log(10)), axis=1)
        mean_hit_scores = (scores * hits).sum(axis=1) / np.maximum(hits.sum(axis=1), 1)
        return ((weights - PRIOR) ** 2).sum() / 2 + sample_weights @ (normalizers - mean_hit_scores)

    return SoftmaxProblem(terms.reshape(-1, 3).T, np.full(CASE_COUNT, CASE_SIZE), hits.ravel(), PRIOR), compute_loss


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("start", [PRIOR, np.array([8.0, -8, 8])])
def test_solution_minimizes_loss(seed, start):
    problem, compute_loss = create_problem(seed)
    bounds = [(0, 9), (-9, 9), (0, 9)]
    expected = minimize(compute_loss, PRIOR, method="Powell", bounds=bounds, options={"xtol": 1e-7, "ftol": 1e-9}).x
    weights, _ = problem.solve(LOWER_BOUNDS, np.ones(3, bool), start)
    assert weights == pytest.approx(expected, abs=2e-3)


def test_quadratic_model_predicts_loss_without_signal():
    problem, compute_loss = create_problem(0)
    is_free = np.array([True, False, True])
    weights, model = problem.solve(LOWER_BOUNDS, np.ones(3, bool), PRIOR)
    reduced_weights, _ = problem.solve(LOWER_BOUNDS, is_free, PRIOR)
    assert reduced_weights[1] == 0
    expected_increase = compute_loss(reduced_weights) - compute_loss(weights)
    assert model.minimize(LOWER_BOUNDS, is_free)[1] == pytest.approx(expected_increase, rel=0.4)

"""The convex fit: a softmax over each case's candidates, with an L2 penalty toward prior weights.

A hit is a candidate that is in its case's ground truth. Newton's method solves the problem in a few passes over the
terms, and its Hessian then predicts the loss without any subset of the signals, with no further pass.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import lsq_linear

from itemcf_db.engine.blas import limit_blas_threads
from itemcf_db.engine.csr import Array

type FloatArray = NDArray[np.float64]

# In each softmax, all the items that are not candidates together count as this many items with a score of 0.
NON_CANDIDATE_MASS = 10
MAX_ITERATIONS = 50
TOLERANCE = 1e-3  # On the last step, which leaves an error of about its square.
LOSS_TOLERANCE = 1e-6  # The relative rounding error of a loss that is computed from float32 terms.
CASES_PER_BLOCK = 128  # A block's temporary arrays fit in the CPU cache.


class QuadraticModel(NamedTuple):
    """The loss near `weights`, to second order."""

    weights: FloatArray
    loss: float
    gradient: FloatArray
    hessian: FloatArray

    @limit_blas_threads(1)  # The matrices are so small that more threads only busy-wait.
    def minimize(self, lower_bounds: FloatArray, is_free: NDArray[np.bool_]) -> tuple[FloatArray, float]:
        """Return the best weights that are 0 unless `is_free`, and the change in the loss."""
        factor = np.linalg.cholesky(self.hessian)
        target = factor.T @ self.weights - np.linalg.solve(factor, self.gradient)
        weights = np.zeros(len(self.weights))
        weights[is_free] = lsq_linear(factor.T[:, is_free], target, (lower_bounds[is_free], np.inf), method="bvls").x
        step = weights - self.weights
        return weights, float(self.gradient @ step + step @ self.hessian @ step / 2)


class _Block(NamedTuple):
    terms: Array
    case_starts: Array
    case_sizes: Array
    sample_weights: Array


class SoftmaxProblem:
    """`columns` has an array of terms for each signal, and case c has the next `row_counts[c]` elements of each."""

    def __init__(self, columns: Sequence[Array], row_counts: Array, is_hit: Array, prior: FloatArray) -> None:
        self.prior = prior
        case_indices = np.arange(len(row_counts), dtype=np.int32).repeat(row_counts)
        hit_rows = np.flatnonzero(is_hit)
        hit_counts = np.bincount(case_indices[hit_rows], minlength=len(row_counts))
        has_hit = hit_counts > 0  # The other cases affect no weight.
        self.case_count = int(has_hit.sum())
        # A case with many hits is more informative than a case with one. The square root keeps it from dominating.
        sample_weights = np.sqrt(hit_counts)
        sample_weights *= self.case_count / max(sample_weights.sum(), 1)
        hit_weights = (sample_weights / np.maximum(hit_counts, 1))[case_indices[hit_rows]]
        self._hit_term_sums = np.array([(column[hit_rows] * hit_weights).sum() for column in columns])

        rows = np.flatnonzero(has_hit[case_indices])
        case_sizes = row_counts[has_hit]
        indptr = np.cumulative_sum(case_sizes, dtype=np.int64, include_initial=True)
        sample_weights = sample_weights[has_hit]
        self._blocks = []
        for first_case in range(0, self.case_count, CASES_PER_BLOCK):
            cases = slice(first_case, min(first_case + CASES_PER_BLOCK, self.case_count))
            block_rows = rows[indptr[cases.start] : indptr[cases.stop]]
            terms = np.array([column[block_rows] for column in columns], np.float32)
            case_starts = indptr[cases] - indptr[cases.start]
            self._blocks.append(_Block(terms, case_starts, case_sizes[cases], sample_weights[cases]))

    def solve(
        self, lower_bounds: FloatArray, is_free: NDArray[np.bool_], start: FloatArray
    ) -> tuple[FloatArray, QuadraticModel]:
        """Return the best weights that are 0 unless `is_free`, and the model of the loss near them."""
        with limit_blas_threads(1):
            model = self._evaluate(np.maximum(start, lower_bounds) * is_free)
            for _ in range(MAX_ITERATIONS):
                weights, _ = model.minimize(lower_bounds, is_free)
                if np.abs(weights - model.weights).max() < TOLERANCE:
                    break
                next_model = self._evaluate(weights)
                while next_model.loss > model.loss + LOSS_TOLERANCE * max(abs(model.loss), 1):
                    next_model = self._evaluate((model.weights + next_model.weights) / 2)
                model = next_model
        return weights, model

    def _evaluate(self, weights: FloatArray) -> QuadraticModel:
        prior_offsets = weights - self.prior
        loss = prior_offsets @ prior_offsets / 2 - self._hit_term_sums @ weights
        gradient = prior_offsets - self._hit_term_sums
        hessian = np.eye(len(weights))
        for terms, case_starts, case_sizes, sample_weights in self._blocks:
            scores = weights.astype(np.float32) @ terms
            max_scores = np.maximum(np.maximum.reduceat(scores, case_starts), 0)
            odds = np.exp(scores - max_scores.repeat(case_sizes))  # The shift keeps the exponential from overflowing.
            normalizers = np.add.reduceat(odds, case_starts) + NON_CANDIDATE_MASS * np.exp(-max_scores)
            loss += sample_weights @ (np.log(normalizers) + max_scores)
            weighted_terms = terms * (odds * (sample_weights / normalizers).astype(np.float32).repeat(case_sizes))
            weighted_means = np.add.reduceat(weighted_terms, case_starts, axis=1).astype(np.float64)
            gradient += weighted_means.sum(axis=1)
            hessian += weighted_terms @ terms.T - (weighted_means / sample_weights) @ weighted_means.T
        return QuadraticModel(weights, float(loss), gradient, (hessian + hessian.T) / 2)

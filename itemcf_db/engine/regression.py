"""Many small ridge regressions by coordinate descent. Each fits one column of a sparse matrix on a few others."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy import uint64

from itemcf_db.engine.csr import Array
from itemcf_db.engine.jit import jit

PASS_COUNT = 2


class DesignMatrix(NamedTuple):
    """A compressed sparse column matrix, with a sample weight for each row and a ridge penalty for each column."""

    indptr: Array
    indices: Array
    data: Array
    sample_weights: Array
    penalties: Array


class Predictors(NamedTuple):
    """Target column t is regressed on the columns `indices[indptr[t] : indptr[t + 1]]`."""

    indptr: Array
    indices: Array


@dataclass
class RidgeRegressions:
    matrix: DesignMatrix
    predictors: Predictors

    def run(self, first_target: int, end_target: int) -> Array:
        """Return the coefficient of each predictor of the targets from `first_target` up to `end_target`."""
        coefficients = np.zeros(self.predictors.indptr[end_target] - self.predictors.indptr[first_target])
        residuals = np.zeros(len(self.matrix.sample_weights))
        _fit_coefficients(first_target, end_target, PASS_COUNT, self.matrix, self.predictors, residuals, coefficients)
        return coefficients


@jit
def _fit_coefficients(
    first_target: int,
    end_target: int,
    pass_count: int,
    matrix: DesignMatrix,
    predictors: Predictors,
    residuals: Array,
    coefficients: Array,
) -> None:
    """`residuals` holds each row's residual times its sample weight, and is all zeros between targets."""
    indptr = matrix.indptr
    rows = matrix.indices
    data = matrix.data
    sample_weights = matrix.sample_weights
    coefficient_offset = predictors.indptr[first_target]
    for target in range(first_target, end_target):
        predictor_start = predictors.indptr[target]
        predictor_end = predictors.indptr[target + 1]
        for entry in range(uint64(indptr[target]), uint64(indptr[target + 1])):
            residuals[rows[entry]] = data[entry] * sample_weights[rows[entry]]

        visited_count = 0
        for _ in range(pass_count):
            for predictor in range(predictor_start, predictor_end):
                column = predictors.indices[predictor]
                entries = range(uint64(indptr[column]), uint64(indptr[column + 1]))
                dot_product = 0.0
                squared_norm = 0.0
                for entry in entries:
                    dot_product += data[entry] * residuals[rows[entry]]
                    squared_norm += data[entry] * data[entry] * sample_weights[rows[entry]]
                penalty = matrix.penalties[column]
                step = (dot_product - penalty * coefficients[predictor - coefficient_offset]) / (squared_norm + penalty)
                coefficients[predictor - coefficient_offset] += step
                for entry in entries:
                    residuals[rows[entry]] -= step * data[entry] * sample_weights[rows[entry]]
                visited_count += len(entries)

        # Clear the residuals: all of them if many were visited, and otherwise those of the predictors and the target.
        if visited_count > len(residuals) // 4:
            for row in range(len(residuals)):
                residuals[row] = 0
            continue
        for predictor in range(predictor_start, predictor_end + 1):
            column = predictors.indices[predictor] if predictor < predictor_end else target
            for entry in range(uint64(indptr[column]), uint64(indptr[column + 1])):
                residuals[rows[entry]] = 0

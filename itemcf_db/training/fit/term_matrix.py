"""The candidates of a set of cases, with each signal's unweighted term."""

from dataclasses import dataclass, fields, replace

import numpy as np

from itemcf_db.engine.csr import Array
from itemcf_db.training.fit.kernels import NO_ROW, select_top_rows
from itemcf_db.training.fit.signals import Signal, SignalWeights

LIST_LENGTH = 10


@dataclass(frozen=True)
class TermMatrix:
    """The first four arrays have an element for each case. The others have one for each candidate, sorted by case."""

    signals: list[Signal]
    user_keys: Array
    ideal_dcgs: Array  # 0 if the ground truth has only repeats.
    folds: Array
    row_counts: Array
    items: Array
    is_hit: Array
    is_repeat: Array
    terms: Array  # One float16 row for each of `signals`. That is as precise as the three decimals of a weight.

    @property
    def case_indices(self) -> Array:
        return np.arange(len(self.row_counts), dtype=np.int32).repeat(self.row_counts)

    @property
    def tested_count(self) -> int:
        """The number of cases whose ground truth has an item that is not a repeat."""
        return int(np.count_nonzero(self.ideal_dcgs))

    def drop_repeats(self) -> TermMatrix:
        return self._take_rows(np.flatnonzero(~self.is_repeat)) if self.is_repeat.any() else self

    def keep_top_rows(self, weights: SignalWeights, length: int) -> TermMatrix:
        """Return the matrix of each case's `length` best candidates under `weights`."""
        top_rows = self.find_top_rows(weights, length, min_score=-np.inf)
        return self._take_rows(top_rows[top_rows != NO_ROW])

    def _take_rows(self, rows: Array) -> TermMatrix:
        return replace(
            self,
            row_counts=np.bincount(self.case_indices[rows], minlength=len(self.row_counts)),
            items=self.items[rows],
            is_hit=self.is_hit[rows],
            is_repeat=self.is_repeat[rows],
            terms=self.terms.take(rows, axis=1),
        )

    def get_terms(self, signal: Signal) -> Array:
        terms: Array = self.terms[self.signals.index(signal)]
        return terms

    def compute_scores(self, weights: SignalWeights) -> Array:
        scores = np.zeros(len(self.items), np.float32)
        for signal, weight in weights.items():
            if weight:
                scores += np.float32(weight) * self.get_terms(signal)
        return scores

    def find_top_rows(self, weights: SignalWeights, length: int = LIST_LENGTH, min_score: float = 0.0) -> Array:
        """Return the rows of each case's best candidates, padded with NO_ROW.

        By default, a candidate needs a positive score, because the many items without any signal would outrank it.
        """
        top_rows = np.full((len(self.row_counts), length), NO_ROW, np.int64)
        indptr = np.cumulative_sum(self.row_counts, dtype=np.int64, include_initial=True)
        select_top_rows(indptr, self.compute_scores(weights), self.items, min_score, top_rows)
        return top_rows


def concatenate_matrices(matrices: list[TermMatrix]) -> TermMatrix:
    array_names = [field.name for field in fields(TermMatrix) if field.name != "signals"]
    arrays = {name: np.concatenate([getattr(matrix, name) for matrix in matrices], axis=-1) for name in array_names}
    return TermMatrix(matrices[0].signals, **arrays)

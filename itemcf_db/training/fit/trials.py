"""Comparing sets of weights by the lists that they give on a `TermMatrix`. SQL computes every metric."""

import numpy as np

from itemcf_db.catalog.records import Model
from itemcf_db.database.executor import Database
from itemcf_db.training.fit.kernels import NO_ROW
from itemcf_db.training.fit.signals import SignalWeights
from itemcf_db.training.fit.term_matrix import TermMatrix
from itemcf_db.training.report import ListOverlap


class Trials:
    """The ndcg@10 of each of `trial_weights`. The results are valid until the next instance is created."""

    def __init__(self, db: Database, model: Model, matrix: TermMatrix, trial_weights: list[SignalWeights]) -> None:
        self._db = db
        top_rows = np.array([matrix.find_top_rows(weights) for weights in trial_weights])
        trials, case_indices, positions = np.nonzero((top_rows != NO_ROW) & matrix.is_hit[top_rows])
        hits = {"trial": trials.copy(), "case_index": case_indices.copy(), "rank": positions + 1}
        cases = {
            "case_index": np.arange(len(matrix.user_keys)),
            "user_key": matrix.user_keys,
            "ideal_dcg": matrix.ideal_dcgs,
        }
        with db.register_table("cf_trial_hits", hits), db.register_table("cf_trial_cases", cases):
            self._results = db.create_temp_table(
                "fit_trial_results",
                t"FROM {model.schema}.case_ndcgs('cf_trial_cases', 'cf_trial_hits', {len(trial_weights)})",
            )
        rows = db.fetch_rows(t"SELECT round(avg(ndcg), 9) FROM {self._results} GROUP BY trial ORDER BY trial")
        self.mean_ndcgs: list[float] = [ndcg for (ndcg,) in rows]

    def is_significantly_better(self, trial: int, other_trial: int, share: float = 1) -> bool:
        """Whether `share` of the ndcg of `trial` exceeds that of `other_trial`, with 95% confidence."""
        return bool(
            self._db.fetch_value(t"""
                WITH cf_gains AS (
                    SELECT 'gain' AS name, user_key AS cluster_id,
                        sum(if(trial = {trial}, {share} * ndcg, -ndcg)) AS metric_value
                    FROM {self._results} WHERE trial IN ({trial}, {other_trial}) GROUP BY user_key, case_index
                )
                SELECT mean > margin FROM cf_work.confidence_intervals('cf_gains')
            """)
        )


def measure_overlap(db: Database, model: Model, matrix: TermMatrix, weights: SignalWeights) -> ListOverlap | None:
    """Return how much the lists under `weights` have in common, in the latest fold that has cases."""
    top_rows = matrix.find_top_rows(weights)[matrix.folds == matrix.folds.max()]
    case_indices, positions = np.nonzero(top_rows != NO_ROW)
    lists = {"case_index": case_indices.copy(), "item_key": matrix.items[top_rows[case_indices, positions]]}
    with db.register_table("cf_trial_lists", lists):
        rows = db.fetch_rows(t"FROM {model.schema}.list_overlap('cf_trial_lists')")
    return ListOverlap(*rows[0]) if rows else None

"""Scores given pairs of a user and an item with the pair kernel of a `ModelIndex`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from itemcf_db.database.executor import Database
from itemcf_db.engine.executors import create_executor
from itemcf_db.options.execution import RunOptions
from itemcf_db.ranking.batching import Keys, run_in_blocks
lazy from itemcf_db.ranking.kernels.score_pairs import PairKernel
lazy from itemcf_db.ranking.kernels.structures import Histories, PairScores, RequestedPairs
lazy from itemcf_db.ranking.model_index import ModelIndex
lazy from itemcf_db.ranking.score_formula import read_signal_terms

type Rows = dict[str, NDArray[Any]]


class PairScorer:
    """In each method, `pairs` has the columns user_key and item_key, and is sorted by user_key.

    `histories` has one row for each of the sorted `user_keys`.
    """

    def __init__(self, db: Database, index: ModelIndex, run: RunOptions) -> None:
        model = index.model
        signal_terms = read_signal_terms(db, model)
        self.signals = list(signal_terms)
        self._index = index
        self._executor = create_executor(db, run)

        # The nodes are the items, followed by the users of a user-based model. The last element serves the node -1.
        user_keys = np.arange(index.node_count - model.stats.item_count)
        self._keys_by_node = np.concatenate([index.item_keys, user_keys, [-1]], dtype=np.int32)
        member_keys, member_ranks = db.fetch_arrays(
            t"SELECT member_key, tie_rank FROM {model.schema}.members()"
        ).values()
        is_user_based = model.settings.by == "user"
        member_nodes = member_keys + model.stats.item_count if is_user_based else index.item_indices[member_keys]
        tie_ranks = np.zeros(len(self._keys_by_node), np.int32)
        tie_ranks[member_nodes] = member_ranks
        self._kernel = PairKernel(index.formula, list(signal_terms.values()), index.kernel.model, tie_ranks)

    def score_pairs(self, histories: Histories, user_keys: Keys, pairs: Rows, with_terms: bool) -> Rows:
        """Return the columns that the macro `pair_signal_terms` adds, with one for each term. SQL reads NaN as NULL."""
        result = self._run_kernel(histories, user_keys, pairs, with_terms=with_terms)
        columns = {"is_cold": result.is_cold, "has_session": result.has_session, "neighbor_score": result.scores}
        if with_terms:
            columns |= {f"term_{index}": np.ascontiguousarray(term) for index, term in enumerate(result.terms.T)}
        return columns

    def find_top_sources(self, histories: Histories, user_keys: Keys, pairs: Rows) -> Rows:
        """Return the columns that the macro `top_contributions` adds, with -1 where no source contributes."""
        result = self._run_kernel(histories, user_keys, pairs, with_top_sources=True)
        return {"source_key": self._keys_by_node[result.top_sources], "has_session": result.has_session}

    def _run_kernel(
        self,
        histories: Histories,
        user_keys: Keys,
        pairs: Rows,
        *,
        with_terms: bool = False,
        with_top_sources: bool = False,
    ) -> PairScores:
        requested_pairs = RequestedPairs(
            indptr=np.append(np.searchsorted(pairs["user_key"], user_keys), len(pairs["user_key"])),
            items=self._index.item_indices[pairs["item_key"]],
        )
        job = self._kernel.create_job(
            histories, requested_pairs, with_terms=with_terms, with_top_sources=with_top_sources
        )
        return PairScores(*run_in_blocks(self._executor, job, histories, self._index.model))

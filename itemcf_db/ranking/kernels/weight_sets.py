"""Runs each row on the list kernel of its set of weights, so that no list pays for the other set's signals."""

from dataclasses import dataclass

import numpy as np

from itemcf_db.engine.csr import Array
from itemcf_db.ranking.kernels.recommend import ListKernel
from itemcf_db.ranking.kernels.structures import NO_ITEMS, Histories, ModelArrays, RankedLists, RuleArrays


@dataclass(slots=True)
class WeightSetKernel:
    """Runs like a `ListKernel`. The two kernels share their arrays, and each compiles when it is first needed."""

    returning_kernel: ListKernel
    session_kernel: ListKernel

    @property
    def model(self) -> ModelArrays:
        return self.returning_kernel.model

    def run(
        self,
        rules: RuleArrays,
        histories: Histories,
        rows: Array,
        length: int,
        repeat_quota: int,
        excluded_items: Array = NO_ITEMS,
        session: Array = NO_ITEMS,
    ) -> RankedLists:
        if len(rows) == 1 or len(session):
            kernel = self.session_kernel if len(session) or histories.has_session[rows[0]] else self.returning_kernel
            return kernel.run(rules, histories, rows, length, repeat_quota, excluded_items, session)
        has_session = histories.has_session[rows]
        if not has_session.any():
            return self.returning_kernel.run(rules, histories, rows, length, repeat_quota, excluded_items)

        returning_lists = self.returning_kernel.run(
            rules, histories, rows[~has_session], length, repeat_quota, excluded_items
        )
        session_lists = self.session_kernel.run(
            rules, histories, rows[has_session], length, repeat_quota, excluded_items
        )
        lengths = _interleave(has_session, returning_lists.lengths, session_lists.lengths)
        is_session_entry = has_session.repeat(lengths)
        return RankedLists(
            lengths=lengths,
            items=_interleave(is_session_entry, returning_lists.items, session_lists.items),
            scores=_interleave(is_session_entry, returning_lists.scores, session_lists.scores),
            origins=_interleave(is_session_entry, returning_lists.origins, session_lists.origins),
        )


def _interleave(is_session: Array, returning_values: Array, session_values: Array) -> Array:
    values = np.empty(len(is_session), returning_values.dtype)
    values[~is_session] = returning_values
    values[is_session] = session_values
    return values

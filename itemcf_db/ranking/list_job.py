"""Runs the list kernel on one batch of users."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from itemcf_db.ranking.batching import Keys
from itemcf_db.ranking.kernels.cold_start import ColdStartKernel
from itemcf_db.ranking.kernels.recommend import ListKernel
from itemcf_db.ranking.kernels.structures import Histories, RuleArrays
from itemcf_db.ranking.kernels.weight_sets import WeightSetKernel
from itemcf_db.ranking.rows import NEW_ORIGIN, REPEAT_ORIGIN


class ListColumns(NamedTuple):
    """One element per recommended item, ordered by user and rank."""

    user_key: Keys
    rank: NDArray[np.int32]
    item_key: Keys
    score: NDArray[Any]
    origin: NDArray[np.int8]  # An index into ORIGINS.


@dataclass
class ListJob:
    """Everything that a thread or a cluster worker needs to compute the lists of a range of `histories` rows."""

    kernel: ListKernel | WeightSetKernel | ColdStartKernel
    rules: RuleArrays
    histories: Histories
    list_length: int
    repeat_quota: int
    user_keys: Keys  # The key of each row of `histories`.
    item_keys: Keys  # The key of each column of the kernel.

    def run(self, start_row: int, end_row: int) -> ListColumns:
        rows = np.arange(start_row, end_row, dtype=np.int32)
        list_lengths, item_columns, scores, kernel_origins = self.kernel.run(
            self.rules, self.histories, rows, self.list_length, self.repeat_quota
        )
        list_offsets = np.cumsum(list_lengths, dtype=np.int32) - list_lengths
        return ListColumns(
            user_key=self.user_keys[start_row:end_row].repeat(list_lengths),
            rank=np.arange(1, len(item_columns) + 1, dtype=np.int32) - list_offsets.repeat(list_lengths),
            item_key=self.item_keys.take(item_columns),
            score=scores,
            origin=np.where(kernel_origins < 0, NEW_ORIGIN, np.minimum(kernel_origins, REPEAT_ORIGIN)).astype(np.int8),
        )

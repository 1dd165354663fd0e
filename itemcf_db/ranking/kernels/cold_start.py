"""Merges a list of cold-start items into each main list, as the SQL macro `merge_cold_start` does."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy import int64

from itemcf_db.engine.csr import Array
from itemcf_db.engine.expression import Column, Expression, evaluate_expression
from itemcf_db.engine.jit import MonomorphicKernel, jit, jit_helper
from itemcf_db.ranking.kernels.recommend import ListKernel, allocate_lists, create_named_tuple, truncate_lists
from itemcf_db.ranking.kernels.reranking import clear_group_counts, try_add_to_groups
from itemcf_db.ranking.kernels.structures import (
    NO_BACKFILL,
    NO_ITEMS,
    Histories,
    ItemGroups,
    RankedLists,
    RuleArrays,
)
from itemcf_db.ranking.kernels.weight_sets import WeightSetKernel


class MergeLengths[T](NamedTuple):
    """The lengths of the two lists before the merge, as numbers or as formulas."""

    main: T
    cold_start: T


class MergeBuffers(NamedTuple):
    is_selected: Array
    group_counts: Array


@dataclass(slots=True)  # One is created for each request, and a frozen dataclass is slower to create.
class ColdStartKernel:
    """Runs like a `ListKernel`, and ends the first page with up to `quota` cold-start items.

    Such an item's origin is the bitwise complement of its origin in the cold-start list, and therefore negative.
    """

    main_kernel: ListKernel | WeightSetKernel
    cold_start_kernel: ListKernel | WeightSetKernel
    empty_groups: ItemGroups
    length_formulas: MergeLengths[Expression]
    quota: int
    page_length: int
    preranked_histories: Histories | None = None  # Each row's cold-start candidates, if they need no scoring.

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
        lengths = _evaluate_lengths(self.length_formulas, length, self.quota, self.page_length)
        main_lists = self.main_kernel.run(rules, histories, rows, lengths.main, repeat_quota, excluded_items, session)

        # Without caps, the merge skips a candidate only if it is already on the page.
        cold_start_length = lengths.cold_start if len(rules.capped_groups.items) else self.page_length
        cold_start_lists = self.cold_start_kernel.run(
            self._keep_filter_and_boosts(rules),
            self.preranked_histories or histories,
            rows,
            cold_start_length,
            cold_start_length if self.preranked_histories else 0,
            excluded_items,
            session,
        )

        item_count = len(rules.is_allowed)
        output = allocate_lists(len(rows), len(rows) * min(length, item_count))
        buffers = create_named_tuple(
            MergeBuffers, (np.zeros(item_count, np.uint8), np.zeros(rules.group_count, np.int32))
        )
        output_size = _merge_kernel.call(
            main_lists, cold_start_lists, self.quota, self.page_length, length, rules.capped_groups, buffers, output
        )
        return truncate_lists(output, output_size)

    def _keep_filter_and_boosts(self, rules: RuleArrays) -> RuleArrays:
        return RuleArrays(
            is_allowed=rules.is_allowed,
            boosts=rules.boosts,
            backfill=NO_BACKFILL,
            popularity_scale=1.0,
            capped_groups=self.empty_groups,
            penalized_groups=self.empty_groups,
            category_penalty=0.0,
            has_group_rules=False,
            group_count=1,
        )


@lru_cache
def _evaluate_lengths(
    formulas: MergeLengths[Expression], length: int, quota: int, page_length: int
) -> MergeLengths[int]:
    arguments = {"length": length, "quota": quota, "page_length": page_length}

    def read_column(column: Column) -> int:
        return arguments[column.name]

    return MergeLengths(*(int(evaluate_expression(formula, read_column)) for formula in formulas))


@jit_helper
def _append_segment(
    lists: RankedLists,
    start: int,
    end: int,
    output: RankedLists,
    output_size: int,
    output_end: int,
    capped_groups: ItemGroups,
    buffers: MergeBuffers,
) -> int:
    """Append each unselected entry of `lists` in [`start`, `end`) that is under the caps. Return the new size."""
    for position in range(start, end):
        if output_size == output_end:
            break
        item = lists.items[position]
        if not buffers.is_selected[item] and try_add_to_groups(item, capped_groups, buffers.group_counts):
            buffers.is_selected[item] = 1
            output.items[output_size] = item
            output.scores[output_size] = lists.scores[position]
            output.origins[output_size] = lists.origins[position]
            output_size += 1
    return output_size


@jit
def _merge_lists(
    main_lists: RankedLists,
    cold_start_lists: RankedLists,
    quota: int,
    page_length: int,
    length: int,
    capped_groups: ItemGroups,
    buffers: MergeBuffers,
    output: RankedLists,
) -> int:
    """For each row, write the head of its main list, its cold-start items, and the rest of its main list."""
    main_end = cold_end = size = int(int64(0))  # A literal 0 would compile `_append_segment` twice.
    for row in range(len(output.lengths)):
        main_start = main_end
        main_end = main_start + main_lists.lengths[row]
        head_end = min(main_end, main_start + max(page_length - quota, 0))
        cold_start = cold_end
        cold_end = cold_start + cold_start_lists.lengths[row]
        list_start = size
        list_end = list_start + length

        size = _append_segment(main_lists, main_start, head_end, output, size, list_end, capped_groups, buffers)
        quota_start = size
        quota_end = quota_start + min(quota, page_length)
        size = _append_segment(cold_start_lists, cold_start, cold_end, output, size, quota_end, capped_groups, buffers)
        for position in range(quota_start, size):
            output.origins[position] = ~output.origins[position]
        size = _append_segment(main_lists, head_end, main_end, output, size, list_end, capped_groups, buffers)
        output.lengths[row] = size - list_start

        for position in range(list_start, size):
            buffers.is_selected[output.items[position]] = 0
            clear_group_counts(output.items[position], capped_groups, buffers.group_counts)
    return size


_merge_kernel = MonomorphicKernel(_merge_lists)

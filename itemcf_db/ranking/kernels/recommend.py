"""The list kernel: generates its source from recommend.template, and calls it for one row or for many."""

import threading
from typing import NamedTuple

import numpy as np

from itemcf_db.engine.csr import Array, Csr, allocate_aligned_zeros
from itemcf_db.engine.jit import MonomorphicKernel, load_module
from itemcf_db.engine.top_k import VECTOR_LENGTH, allocate_top_k_buffers
from itemcf_db.ranking.kernels.formula import ListFormula
from itemcf_db.ranking.kernels.printer import FormulaPrinter
from itemcf_db.ranking.kernels.structures import (
    NO_ITEMS,
    Candidates,
    Histories,
    HistoryEntries,
    ListBuffers,
    ModelArrays,
    PenaltyBuffers,
    RankedLists,
    RuleArrays,
    ScoredItems,
    allocate_sources,
)

# NumPy allocates faster from a dtype than from a scalar type.
INT32 = np.dtype(np.int32)
FLOAT32 = np.dtype(np.float32)
SCAN_PADDING = 64  # `mask_nonzero` reads this many sums at once.
# This skips a named tuple's Python constructor, which would take a third of the time of a single list.
create_named_tuple = tuple.__new__


class KernelSources(NamedTuple):
    all_rules: str
    basic_rules: str  # Without sessions, repeats, boosts, caps and penalties, it compiles in half the time.


class _ThreadState(threading.local):
    """One thread's `buffers`, and the sizes that they were allocated for."""

    buffers: ListBuffers
    max_history_length = -1
    group_count = -1


class ListKernel:
    """Makes ranked lists by `formula`. It is thread-safe, and can be pickled for a cluster worker.

    The arrays have the features of `layout`, which is `formula` or a more general one.
    """

    def __init__(
        self, formula: ListFormula, layout: ListFormula, edges: Csr, item_features: Array, session_features: Array
    ) -> None:
        printer = FormulaPrinter(formula, layout)
        self._sources = _generate_sources(formula, printer)
        self._accumulator_count = printer.accumulator_count
        self._item_count: int = item_features.shape[1]
        self.model = ModelArrays(np.array(printer.constants, np.float64), edges, item_features, session_features)
        self._reset_process_state()

    def _reset_process_state(self) -> None:
        self._thread_state = _ThreadState()
        self._compiled_kernels: dict[bool, MonomorphicKernel] = {}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_thread_state": None, "_compiled_kernels": None}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self._reset_process_state()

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
        """Return a list of up to `length` items for each of `rows`, with up to `repeat_quota` repeats.

        Preranked items count as repeats. `rows`, `excluded_items` and `session` must be int32, and `merge_session`
        describes the layout of `session`.
        """
        state = self._thread_state
        history_length = histories.max_length + len(session)
        if history_length > state.max_history_length or rules.group_count > state.group_count:
            state.max_history_length = max(2 * history_length, state.max_history_length)
            state.group_count = max(rules.group_count, state.group_count)
            state.buffers = self._allocate_buffers(state.max_history_length, state.group_count)

        # A single list always uses the kernel with all rules, so that no later request waits for a compilation.
        row_count = len(rows)
        needs_all_rules = row_count <= 1 or bool(
            repeat_quota or rules.has_group_rules or len(rules.boosts) or len(session)
        )
        kernel = self._compiled_kernels.get(needs_all_rules) or self._load_kernel(needs_all_rules)
        capacity = row_count * (length if length < self._item_count else self._item_count)
        output = allocate_lists(row_count, capacity)
        output_size = kernel.call(
            rows, length, repeat_quota, session, excluded_items, self.model, rules, histories, state.buffers, output
        )
        return output if output_size == capacity else truncate_lists(output, output_size)

    def _load_kernel(self, needs_all_rules: bool) -> MonomorphicKernel:
        source = self._sources.all_rules if needs_all_rules else self._sources.basic_rules
        kernel = self._compiled_kernels[needs_all_rules] = MonomorphicKernel(load_module(source).run)
        return kernel

    def _allocate_buffers(self, max_history_length: int, group_count: int) -> ListBuffers:
        item_count = self._item_count
        padded_count = item_count + int(VECTOR_LENGTH)
        sum_count = padded_count * self._accumulator_count + SCAN_PADDING
        max_candidate_count = item_count + max_history_length + 1
        return ListBuffers(
            sums=allocate_aligned_zeros(sum_count, np.float64),
            flags=np.zeros(item_count, np.uint8),
            group_counts=np.zeros(group_count, np.int32),
            merged_history=HistoryEntries(
                nodes=np.empty(max_history_length, np.int32),
                states=np.empty(max_history_length, np.uint8),
                features=np.empty((len(self.model.session_features), max_history_length)),
            ),
            sources=allocate_sources(max_history_length),
            scored=ScoredItems(
                items=np.empty(padded_count, np.uint32),
                sums=allocate_aligned_zeros(sum_count, np.float64),
                features=np.zeros((len(self.model.item_features), padded_count)),
                score_bits=np.empty(padded_count, np.uint32),
            ),
            top_k=allocate_top_k_buffers(item_count),
            candidates=Candidates(
                items=np.empty(max_candidate_count, np.int32),
                scores=np.empty(max_candidate_count, np.float32),
                origins=np.empty(max_candidate_count, np.int32),
                order=np.empty(max_candidate_count, np.int32),
            ),
            penalties=PenaltyBuffers(
                earlier_counts=np.empty(max_candidate_count),
                priorities=np.empty(max_candidate_count),
                strengths=np.empty(max_candidate_count),
            ),
        )


def allocate_lists(row_count: int, capacity: int) -> RankedLists:
    return create_named_tuple(
        RankedLists,
        (np.empty(row_count, INT32), np.empty(capacity, INT32), np.empty(capacity, FLOAT32), np.empty(capacity, INT32)),
    )


def truncate_lists(lists: RankedLists, size: int) -> RankedLists:
    return create_named_tuple(
        RankedLists, (lists.lengths, lists.items[:size], lists.scores[:size], lists.origins[:size])
    )


def _generate_sources(formula: ListFormula, printer: FormulaPrinter) -> KernelSources:
    fragments = {
        "accumulation_functions": printer.format_accumulation_functions(),
        "scores_repeats": str(formula.scores_repeats),
        "pack_item_features": "\n".join(
            f"item_features[{feature}, position] = all_item_features[{feature}, item]"
            for feature in printer.list_item_feature_rows()
        ),
        "score": printer.format_expression(formula.score),
        "has_score": printer.format_expression(formula.has_score),
        "boosted_score": printer.format_expression(formula.boosted_score),
        "penalty_tier": printer.format_expression(formula.penalty_tier),
        "penalized_strength": printer.format_expression(formula.penalized_strength),
    }
    return KernelSources(
        all_rules=printer.fill_kernel_template("recommend.template", fragments | {"supports_all_rules": "True"}),
        basic_rules=printer.fill_kernel_template("recommend.template", fragments | {"supports_all_rules": "False"}),
    )

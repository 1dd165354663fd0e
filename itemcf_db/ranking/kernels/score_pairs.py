"""The pair kernel: scores given pairs of a user and an item, with the terms and the top source of each score."""

import textwrap
from dataclasses import dataclass

import numpy as np

from itemcf_db.engine.csr import Array, Csr, allocate_aligned_zeros
from itemcf_db.engine.expression import ZERO, make_call
from itemcf_db.engine.jit import load_module
from itemcf_db.ranking.kernels.formula import ListFormula, SignalTerm
from itemcf_db.ranking.kernels.printer import FormulaPrinter
from itemcf_db.ranking.kernels.structures import (
    Histories,
    ModelArrays,
    PairBuffers,
    PairScores,
    RequestedPairs,
    TopSourceBuffers,
    allocate_sources,
)

# The statements that add one edge's contribution to one signal, in `find_top_sources` of score_pairs.template.
ADD_CONTRIBUTION = """\
if {condition} != 0:
    if not buffers.is_reached[item]:
        buffers.is_reached[item] = True
        buffers.contributions[item] = 0.0
        buffers.reached_items[reached_count] = item
        reached_count += 1
    buffers.contributions[item] += {contribution}
"""


class PairKernel:
    """Shares the arrays of a list kernel's `model`. Of two equal contributions, the lower of `tie_ranks` wins."""

    def __init__(self, formula: ListFormula, terms: list[SignalTerm], model: ModelArrays, tie_ranks: Array) -> None:
        printer = FormulaPrinter(formula, formula)
        self._source = _generate_source(formula, terms, printer)
        self._accumulator_count = printer.accumulator_count
        self._term_count = len(terms)
        self._model = model._replace(constants=np.array(printer.constants, np.float64))
        self._tie_ranks = tie_ranks

    def create_job(
        self, histories: Histories, pairs: RequestedPairs, *, with_terms: bool, with_top_sources: bool
    ) -> PairJob:
        """Return a job that holds only the edges to the items of `pairs`."""
        edges = self._model.edges
        is_requested = np.zeros(self._model.item_features.shape[1], bool)
        is_requested[pairs.items] = True
        kept_edges = np.flatnonzero(is_requested[edges.indices])
        edges = Csr(np.searchsorted(kept_edges, edges.indptr), edges.indices[kept_edges], edges.data[kept_edges])
        return PairJob(
            source=self._source,
            accumulator_count=self._accumulator_count,
            term_count=self._term_count,
            model=self._model._replace(edges=edges),
            tie_ranks=self._tie_ranks,
            histories=histories,
            pairs=pairs,
            with_terms=with_terms,
            with_top_sources=with_top_sources,
        )


@dataclass
class PairJob:
    """Everything that a thread or a cluster worker needs to score the pairs of a block of rows."""

    source: str
    accumulator_count: int
    term_count: int
    model: ModelArrays
    tie_ranks: Array
    histories: Histories
    pairs: RequestedPairs
    with_terms: bool
    with_top_sources: bool

    def run(self, first_row: int, end_row: int) -> PairScores:
        pair_count = int(self.pairs.indptr[end_row] - self.pairs.indptr[first_row])
        output = PairScores(
            is_cold=np.empty(pair_count, bool),
            has_session=np.empty(pair_count, bool),
            scores=np.empty(pair_count),
            terms=np.empty((pair_count if self.with_terms else 0, self.term_count)),
            top_sources=np.empty(pair_count if self.with_top_sources else 0, np.int32),
        )
        kernel = load_module(self.source).run
        kernel(
            first_row, end_row, self.model, self.tie_ranks, self.histories, self.pairs, self._allocate_buffers(), output
        )
        return output

    def _allocate_buffers(self) -> PairBuffers:
        item_count = self.model.item_features.shape[1]
        return PairBuffers(
            sums=allocate_aligned_zeros(item_count * self.accumulator_count, np.float64),
            is_requested=np.zeros(item_count, bool),
            sources=allocate_sources(self.histories.max_length),
            top_source=TopSourceBuffers(
                top_nodes=np.zeros(item_count, np.int32),
                top_contributions=np.zeros(item_count, np.float32),
                contributions=np.zeros(item_count),
                is_reached=np.zeros(item_count, bool),
                reached_items=np.zeros(item_count, np.int32),
            ),
        )


def _generate_source(formula: ListFormula, terms: list[SignalTerm], printer: FormulaPrinter) -> str:
    term_sources = [printer.format_expression(make_call("if", term.condition, term.term, ZERO)) for term in terms]
    term_statements = [f"output.terms[output_index, {index}] = {source}" for index, source in enumerate(term_sources)]
    tables = sorted({term.table for term in terms})
    fragments = {
        "accumulation_functions": printer.format_accumulation_functions(),
        "score": printer.format_expression(formula.score),
        "has_score": printer.format_expression(formula.has_score),
        "write_terms": "\n".join(term_statements) or "pass",
        "add_contributions": "\n".join(_format_contribution_loop(table, terms, printer) for table in tables),
    }
    return printer.fill_kernel_template("score_pairs.template", fragments)


def _format_contribution_loop(table: int, terms: list[SignalTerm], printer: FormulaPrinter) -> str:
    """Print the loop that adds one source's contributions through `table` to each requested item."""
    statements = "".join(
        ADD_CONTRIBUTION.format(
            condition=printer.format_expression(term.condition),
            contribution=printer.format_expression(term.contribution),
        )
        for term in terms
        if term.table == table
    )
    body = "if is_requested[item]:\n" + textwrap.indent(f"position = item\n{statements}", "    ")
    return printer.format_edge_loop(table, body)

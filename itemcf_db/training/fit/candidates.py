"""Computes each signal's term for the candidate items of every case, from the model's own SQL on each fold."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

import numpy as np

from itemcf_db.database.limits import get_memory_limit, reserve_memory
from itemcf_db.database.quoting import Sql
from itemcf_db.engine.csr import Array, Csr, build_csr, stack_rows
from itemcf_db.engine.executors import create_executor
from itemcf_db.engine.expression import ONE, ZERO, Column, Expression, evaluate_expression, make_call, replace_sums
from itemcf_db.engine.plan_parser import ID, parse_aggregation
from itemcf_db.messages import Message, Option
from itemcf_db.options.execution import RunOptions
from itemcf_db.options.model import AUTO
from itemcf_db.training.fit import signal_tables
from itemcf_db.training.fit.kernels import HIT, REQUIRED, SEEN, CandidateJob, Candidates, CaseArrays
from itemcf_db.training.fit.signals import Signal, WeightSets, list_neighbor_tables
from itemcf_db.training.fit.term_matrix import TermMatrix, concatenate_matrices
from itemcf_db.training.fit.validation import CaseKind, FoldTables, ValidationRun
from itemcf_db.training.model_tables import store_macro_result
from itemcf_db.training.similarity import measures
from itemcf_db.training.similarity.neighbors import NeighborBuilder

TIME_DEPENDENT_TABLES = ("fresh", "next", "time")  # The others change slowly, so those of the first fold serve all.
MIN_AMOUNT = 1e-5  # Smaller history weights are dropped, which saves most of the work for a signal with decay.
CASES_PER_BLOCK = 250
TYPICAL_CANDIDATE_COUNT = 90
BYTES_PER_ROW = 30
BYTES_PER_TERM = 5  # A float16 in the matrix, and its copies while one kind of case is fitted.
MAX_MEMORY_SHARE = 0.3
MIN_CASE_SHARE = 0.1
SIGNAL_SUM = Column("key", "sum")
CONTRIBUTION_ROLES: dict[str, Expression] = {
    "user_key": Column("row", ID),
    "item_key": Column("col", ID),
    "similarity": Column("key", "similarity"),
    "amount": Column("key", "amount"),
    "signal": ONE,
    "weight": ONE,
}


class CandidateScorer:
    """Overwrites the model's ranks, neighbors and signal tables."""

    def __init__(self, validation: ValidationRun, tables: FoldTables, signals: list[Signal], run: RunOptions) -> None:
        self._validation = validation
        self._db = validation.db
        self._schema = validation.model.schema
        self._tables = tables
        self._run = run
        self._executor = create_executor(self._db, run)
        self._item_count = validation.model.stats.item_count
        self._history_signals = [signal for signal in signals if signal.is_history_signal]
        self._item_signals = [signal for signal in signals if not signal.is_history_signal]
        self._table_names = sorted({str(signal.neighbor_table) for signal in self._history_signals})
        self._has_repeats = any("repeats" in signal.requirements for signal in signals)
        self._edges_by_table: dict[str, Csr] = {}

        query = t"SELECT term FROM {self._schema}.terms('contribution_rows')"
        term = parse_aggregation(self._db, query, "contribution_rows", CONTRIBUTION_ROLES)
        self._term_formula = replace_sums(make_call("if", term.having, term.outputs[0], ZERO), SIGNAL_SUM)

    @contextmanager
    def open_matrices(self) -> Iterator[dict[CaseKind, TermMatrix]]:
        """Yield the cases of each kind, and reserve memory for them. A low memory limit reduces them to a sample."""
        db = self._db
        case_count = db.fetch_value(t"SELECT count(DISTINCT (fold, user_key)) FROM {self._tables.case_ground_truth}")
        row_count = case_count * TYPICAL_CANDIDATE_COUNT
        if self._has_repeats:
            row_count += db.fetch_value(t"SELECT count(*) FROM {self._tables.case_histories}")
        signal_count = len(self._history_signals) + len(self._item_signals)
        required_bytes = row_count * (BYTES_PER_ROW + BYTES_PER_TERM * signal_count)
        case_share = min(max(MAX_MEMORY_SHARE * get_memory_limit(db) / required_bytes, MIN_CASE_SHARE), 1)
        remedy = Message(t", or build a plain model with {Option('similarity', 'balanced')}")
        with reserve_memory(db, case_share * required_bytes, "The fit", remedy):
            if case_share < 1:
                for table in (self._tables.case_ground_truth, self._tables.case_histories):
                    db.execute(t"DELETE FROM {table} WHERE cf_work.seeded_uniform(user_key, fold, 0) >= {case_share}")
            yield self._compute_matrices()

    def _compute_matrices(self) -> dict[CaseKind, TermMatrix]:
        db = self._db
        validation = self._validation
        signals = self._history_signals + self._item_signals
        validation.publish_stats(history_signals=[signal.name for signal in self._history_signals])
        returning_signals = [signal for signal in signals if signal.offered != "sessions"]
        session_weights = dict.fromkeys(signals, 1.0)
        returning_weights = dict.fromkeys(returning_signals if validation.splits_sessions else signals, 1.0)
        signal_tables.store_weights(db, validation.model, WeightSets(returning_weights, session_weights, {}))
        signal_tables.validate_amounts(db, validation.model, self._tables.case_histories)

        parts: dict[CaseKind, list[TermMatrix]] = {kind: [] for kind in CaseKind}
        for fold_index, fold in enumerate(validation.folds):
            validation.activate_fold(fold, self._tables.train_pairs[fold_index])
            self._update_edges(fold_index)
            item_terms = self._fetch_item_terms(fold_index)
            for kind, matrix in self._score_fold(fold_index, item_terms):
                parts[kind].append(matrix)
        self._edges_by_table.clear()
        return {kind: concatenate_matrices(parts.pop(kind)) for kind in CaseKind}

    def _update_edges(self, fold_index: int) -> None:
        """Compute and fetch the neighbor tables that the active fold needs anew."""
        db = self._db
        model = self._validation.model
        names = self._table_names
        if fold_index > 0:
            has_sessions = self._validation.has_session_cases(fold_index)
            signals = [signal for signal in self._history_signals if has_sessions or signal.offered != "sessions"]
            names = [name for name in list_neighbor_tables(signals) if name in TIME_DEPENDENT_TABLES]
        signal_tables.clear_tables(db, model, "signal_neighbors")
        if fold_index == 0:
            store_macro_result(db, model, "item_ranks", t"rank_items()")
            NeighborBuilder(db, model, measures.find_measure(db, AUTO), self._run).store_neighbors(model)
        extra_tables = [name for name in list_neighbor_tables(self._history_signals) if name in names]
        signal_tables.store_neighbor_tables(db, model, extra_tables, self._run)
        for name in names:
            sources, items, similarities = db.fetch_arrays(
                t"SELECT source_key, item_key, similarity FROM {self._schema}.signal_edges() WHERE through = {name}",
                self._item_count * (model.settings.k or 0),
            ).values()
            edges = build_csr(sources, self._item_count, items, similarities[None], self._executor.threads)
            self._edges_by_table[name] = edges._replace(data=edges.data[0])

    def _fetch_item_terms(self, fold_index: int) -> Array:
        """Return the unweighted terms, with a row for each item signal and a column for each item."""
        histogram = t"FROM {self._tables.item_age_histogram} WHERE fold = {fold_index}"
        signal_tables.store_item_signals(self._db, self._validation.model, self._item_signals, histogram)
        names = [signal.name for signal in self._item_signals]
        signal_indices, item_keys, terms = self._db.fetch_arrays(
            t"SELECT list_position({names}, signal) - 1, item_key, unweighted FROM {self._schema}.item_terms()"
        ).values()
        item_terms = np.zeros((len(names), self._item_count), np.float32)
        item_terms[signal_indices, item_keys] = terms
        return item_terms

    def _score_fold(self, fold_index: int, item_terms: Array) -> Iterator[tuple[CaseKind, TermMatrix]]:
        cases_table = self._db.create_temp_table(
            "fit_cases",
            t"""
            SELECT
                user_key, coalesce(any_value(ideal_dcg), 0) AS ideal_dcg,
                (row_number() OVER (ORDER BY user_key % {len(CaseKind)}, user_key) - 1)::INTEGER AS case_index
            FROM {self._tables.case_ground_truth} WHERE fold = {fold_index} GROUP BY user_key
            """,
        )
        cases = self._db.fetch_arrays(t"SELECT user_key, ideal_dcg FROM {cases_table} ORDER BY case_index")
        user_keys, kinds = np.divmod(cases["user_key"], len(CaseKind))
        job = CandidateJob(
            self._fetch_case_arrays(fold_index, cases_table, len(kinds), item_terms), len(self._history_signals)
        )
        kind_bounds = np.searchsorted(kinds, np.arange(len(CaseKind) + 1)).tolist()
        with self._executor.distribute_job(job) as (submit, _):
            for kind, (start, end) in zip(CaseKind, pairwise(kind_bounds), strict=True):
                block_bounds = [start, *range(start + CASES_PER_BLOCK, end, CASES_PER_BLOCK), end]
                futures = [(slice(*bounds), submit(*bounds)) for bounds in pairwise(block_bounds)]
                for block, future in futures:
                    candidates = future.result()
                    yield (
                        kind,
                        TermMatrix(
                            signals=self._history_signals + self._item_signals,
                            user_keys=user_keys[block],
                            ideal_dcgs=cases["ideal_dcg"][block],
                            folds=np.full(len(candidates.counts), fold_index),
                            row_counts=candidates.counts,
                            items=candidates.items,
                            is_hit=candidates.flags & HIT != 0,
                            is_repeat=candidates.flags & SEEN != 0,
                            terms=self._compute_terms(candidates, item_terms),
                        ),
                    )

    def _compute_terms(self, candidates: Candidates, item_terms: Array) -> Array:
        history_terms = np.zeros(candidates.sums.shape, np.float32)
        is_nonzero = candidates.sums != 0
        history_terms[is_nonzero] = evaluate_expression(self._term_formula, lambda _: candidates.sums[is_nonzero])
        return np.concatenate([history_terms.T, item_terms[:, candidates.items]], dtype=np.float16)

    def _fetch_case_arrays(self, fold_index: int, cases_table: Sql, case_count: int, item_terms: Array) -> CaseArrays:
        db = self._db
        threads = self._executor.threads
        scope = t"WITH cf_histories AS (FROM {self._tables.case_histories} WHERE fold = {fold_index})"
        signal_names = [signal.name for signal in self._history_signals]
        case_indices, signal_indices, source_keys, amounts = db.fetch_arrays(
            t"""
            {scope}
            SELECT case_index, (list_position({signal_names}, signal) - 1)::TINYINT, source_key, amount
            FROM {self._schema}.history_weights('cf_histories') JOIN {cases_table} USING (user_key)
            WHERE amount > {MIN_AMOUNT}
            """,
            float("inf"),
        ).values()
        table_indices = np.array(
            [self._table_names.index(str(signal.neighbor_table)) for signal in self._history_signals]
        )
        edge_rows = table_indices[signal_indices] * self._item_count + source_keys
        sources = build_csr(
            case_indices, case_count, edge_rows, np.array([signal_indices, amounts], np.float64), threads
        )

        case_indices, item_keys, flags = db.fetch_arrays(t"""
            {scope}, cf_flags AS (
                SELECT user_key, item_key,
                    if(is_seen, {int(SEEN)}, 0)
                    + if(liked AND ({self._has_repeats} OR NOT is_seen), {int(REQUIRED)}, 0) AS flags
                FROM cf_histories
                UNION ALL
                SELECT user_key, item_key, {int(HIT)} FROM {self._tables.case_ground_truth} WHERE fold = {fold_index}
            )
            SELECT case_index, item_key, flags::UTINYINT FROM cf_flags JOIN {cases_table} USING (user_key)
        """).values()

        base_name = self._validation.model.stats.base_signal
        base_terms = item_terms[[signal.name for signal in self._item_signals].index(str(base_name))]
        negated_terms = [
            base_terms - terms
            for signal, terms in zip(self._item_signals, item_terms, strict=True)
            if signal.allows_negative_weight and signal.name != base_name
        ]
        return CaseArrays(
            sources=sources,
            flagged_items=build_csr(case_indices, case_count, item_keys, flags[None], threads),
            edges=stack_rows([self._edges_by_table[name] for name in self._table_names]),
            item_priors=np.exp(base_terms, dtype=np.float64),
            popular_items=np.argsort(-np.array([*item_terms, *negated_terms]), kind="stable").astype(np.int32),
        )

"""A model in memory: the arrays that its SQL produced, and the kernels that were generated from its score.

The kernels number the items in tie-breaking order. `item_indices` and `item_keys` convert from and to SQL's item_key.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from itemcf_db.catalog.records import Model
from itemcf_db.database.executor import Database
from itemcf_db.database.quoting import Sql, Statement, join_sql
from itemcf_db.engine.csr import Array, Csr, build_csr, choose_index_dtype, gather_values, stack_rows
from itemcf_db.options.rules import ItemRules
from itemcf_db.ranking.history_reader import HistoryReader
from itemcf_db.ranking.kernels.cold_start import ColdStartKernel
from itemcf_db.ranking.kernels.recommend import ListKernel
from itemcf_db.ranking.kernels.structures import NO_ITEMS, Histories, HistoryEntries, ItemGroups, RuleArrays
from itemcf_db.ranking.kernels.weight_sets import WeightSetKernel
from itemcf_db.ranking.rule_arrays import build_empty_groups, fetch_rule_arrays
from itemcf_db.ranking.score_formula import (
    KernelDefinition,
    read_cold_start_kernel_definition,
    read_list_kernel_definition,
    read_merge_lengths,
)

EMPTY_EDGE_QUERY = Sql("SELECT 0, 0, 0::FLOAT WHERE false")


class NeighborCandidates(NamedTuple):
    """One empty history for each item, whose preranked candidates are the item's neighbors.

    `similarities` and `supports` are parallel to `histories.preranked.indices`.
    """

    histories: Histories
    similarities: Array
    supports: Array


class SimilarItemCandidates(NamedTuple):
    main: NeighborCandidates
    cold_start: NeighborCandidates


class ModelIndex:
    cold_start_kernel: ListKernel | WeightSetKernel | None = None  # `prepare_cold_start` creates it.

    def __init__(self, db: Database, model: Model) -> None:
        self.model = model
        self._thread_count: int = db.fetch_value("SELECT current_setting('threads')")
        definition = read_list_kernel_definition(db, model)
        self.formula = definition.formula
        self.item_keys, item_features = self._fetch_items(db)

        item_count = model.stats.item_count
        self.item_indices = np.empty(item_count, np.int32)
        self.item_indices[self.item_keys] = np.arange(item_count)
        self.node_count = item_count + model.stats.user_count if model.settings.by == "user" else item_count
        user_nodes = np.arange(item_count, self.node_count, dtype=np.int32)
        self._nodes_by_key = np.concatenate([self.item_indices, user_nodes])

        self._history_reader = HistoryReader(model, self.formula, self._nodes_by_key, self._thread_count)
        self.supports_sessions = model.settings.by == "item" and not self._history_reader.has_offsets
        self.kernel = self._create_kernel(db, definition, item_features)

    def fetch_histories(self, db: Database, scope: str, user_keys: Array, with_repeats: bool) -> Histories:
        """See `HistoryReader.fetch_histories`."""
        return self._history_reader.fetch_histories(db, scope, user_keys, with_repeats)

    def fetch_rule_arrays(self, db: Database, rules: ItemRules) -> RuleArrays:
        return fetch_rule_arrays(db, self.model, rules, self.item_indices)

    def fetch_similar_item_candidates(self, db: Database, pair_condition: str | None = None) -> SimilarItemCandidates:
        """Return each item's neighbors that pass `pair_condition`, a `where` that refers to `source`."""
        schema = self.model.schema
        scope = t"""
            WITH positive_neighbors AS (FROM {schema}.ranked_neighbors('item') WHERE similarity > 0),
                neighbors_by_text AS (FROM {schema}.ranked_text_neighbors()),
                passing_neighbors AS (FROM {schema}.filter_by_source('positive_neighbors', {pair_condition})),
                passing_text_neighbors AS (FROM {schema}.filter_by_source('neighbors_by_text', {pair_condition}))
        """
        main_query = t"{scope} FROM {schema}.similar_candidates('passing_neighbors', 'passing_text_neighbors')"
        cold_start_query = t"{scope} SELECT *, similarity AS score FROM passing_text_neighbors WHERE is_new"
        return SimilarItemCandidates(
            main=self._fetch_neighbor_candidates(db, main_query),
            cold_start=self._fetch_neighbor_candidates(db, cold_start_query),
        )

    def prepare_cold_start(self, db: Database) -> None:
        """Create the kernel that scores cold-start items, unless it exists."""
        if not self.cold_start_kernel:
            self._merge_lengths = read_merge_lengths(db)
            definition = read_cold_start_kernel_definition(db, self.model)
            no_item_features = np.empty((0, len(self.item_indices)))
            self.cold_start_kernel = self._create_kernel(db, definition, no_item_features)

    def get_kernel(
        self, cold_start_quota: int, page_length: int, preranked_histories: Histories | None = None
    ) -> ListKernel | WeightSetKernel | ColdStartKernel:
        """Return the kernel for lists with `cold_start_quota` cold-start items, which needs `prepare_cold_start`.

        Those items are the preranked candidates of `preranked_histories`, or by default are scored from the history.
        """
        if not cold_start_quota:
            return self.kernel
        assert self.cold_start_kernel
        return ColdStartKernel(
            main_kernel=self.kernel,
            cold_start_kernel=self.kernel if preranked_histories else self.cold_start_kernel,
            empty_groups=self._empty_groups,
            length_formulas=self._merge_lengths,
            quota=cold_start_quota,
            page_length=page_length,
            preranked_histories=preranked_histories,
        )

    @cached_property
    def _empty_groups(self) -> ItemGroups:
        return build_empty_groups(len(self.item_indices))

    def _create_kernel(
        self, db: Database, definition: KernelDefinition, item_features: Array
    ) -> ListKernel | WeightSetKernel:
        edges = self._fetch_edges(db, definition)
        session_features = self._history_reader.fetch_session_features(db)
        kernels = [
            ListKernel(formula, definition.formula, edges, item_features, session_features)
            for formula in definition.weight_set_formulas or [definition.formula]
        ]
        return WeightSetKernel(*kernels) if definition.weight_set_formulas else kernels[0]

    def _fetch_items(self, db: Database) -> tuple[Array, Array]:
        """Return the item keys in tie-breaking order, and the matrix of the item features that the formula uses."""
        schema = self.model.schema
        feature_names = self.formula.list_features("col")
        source = t"{schema}.with_offsets('indexed_items')" if "item_offset" in feature_names else t"indexed_items"
        item_keys, *features = db.fetch_arrays(t"""
            WITH indexed_items AS (SELECT *, -1 AS user_key FROM {schema}.item_scores)
            SELECT item_key, {join_sql(", ", feature_names)} FROM {source} ORDER BY tie_rank
        """).values()
        return item_keys, np.array(features, np.float64)

    def _fetch_edges(self, db: Database, definition: KernelDefinition) -> Csr:
        """Return the edge tables of `definition`, stacked into one matrix."""
        item_count = self.model.stats.item_count
        narrow_item_indices = self.item_indices.astype(choose_index_dtype(item_count))
        max_edge_count = item_count * (self.model.settings.k or 0)
        tables = []
        for table_index, edge_query in enumerate(definition.edge_queries or [EMPTY_EDGE_QUERY]):
            sources, items, weights = db.fetch_arrays(
                t"FROM ({edge_query}) AS edges (source_key, item_key, edge_weight)", max_edge_count
            ).values()
            if table_index != definition.formula.time_table:  # The sources of the time table are time buckets.
                sources = gather_values(self._nodes_by_key, sources, self._thread_count)
            items = gather_values(narrow_item_indices, items, self._thread_count)
            table = build_csr(sources, self.node_count, items, weights[None], self._thread_count)
            tables.append(table._replace(data=table.data[0]))
        return stack_rows(tables)

    def _fetch_neighbor_candidates(self, db: Database, query: Statement) -> NeighborCandidates:
        item_count = len(self.item_indices)
        query_keys, neighbor_keys, *columns = db.fetch_arrays(
            t"SELECT query_key, neighbor_key, score, similarity, support FROM ({query:sql}) ORDER BY rank"
        ).values()
        indptr, neighbors, (scores, similarities, supports) = build_csr(
            self.item_indices[query_keys],
            item_count,
            self.item_indices[neighbor_keys],
            np.array(columns),
            self._thread_count,
        )
        no_features = np.zeros((len(self._history_reader.feature_names), 0))
        histories = Histories(
            indptr=np.zeros(item_count + 1, np.int64),
            entries=HistoryEntries(nodes=NO_ITEMS, states=np.zeros(0, np.uint8), features=no_features),
            user_offsets=np.zeros(item_count),
            has_session=np.zeros(item_count, bool),
            preranked=Csr(indptr, neighbors, scores.astype(np.float32)),
            max_length=0,
        )
        return NeighborCandidates(histories, similarities.astype(np.float32), supports.astype(np.int32))

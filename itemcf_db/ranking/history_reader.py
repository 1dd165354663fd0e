"""Fetches users' histories from SQL as the arrays that the ranking kernels read."""

from functools import cached_property
from string.templatelib import Template

import numpy as np

from itemcf_db.catalog.records import Model
from itemcf_db.database.executor import Database
from itemcf_db.database.quoting import join_sql
from itemcf_db.engine.csr import Array, Csr, build_csr, gather_values
from itemcf_db.ranking.kernels.formula import IN_SESSION, STEP_ID, ListFormula
from itemcf_db.ranking.kernels.structures import POSITIVE, POSITIVE_UNSEEN, SEEN_ONLY, Histories, HistoryEntries

MAX_SESSION_OCCURRENCES = 50  # A session that contains one item more often is answered by SQL.
# To fetch one column less, an entry's code holds both its state and its key + 1, which is 0 for an unknown item.
STATE_BITS = 2
STATE_COUNT = 1 << STATE_BITS


class HistoryReader:
    """Fetches the history features that `formula` uses. `nodes_by_key` maps each source key to its node."""

    def __init__(self, model: Model, formula: ListFormula, nodes_by_key: Array, thread_count: int) -> None:
        self._model = model
        self._nodes_by_key = nodes_by_key
        self._thread_count = thread_count
        self._needs_recency_order = formula.reads_steps
        self.feature_names = formula.list_features("left")
        self.has_offsets = model.settings.scoring in ("centered", "baseline")

    def fetch_histories(self, db: Database, scope: str, user_keys: Array, with_repeats: bool) -> Histories:
        """Return one row for each of the sorted `user_keys`.

        `scope` is a WITH clause that defines those users as `batch`, and their history as `batch_histories`.
        """
        user_count = len(user_keys)
        indptr, codes, features = self._fetch_by_user(db, t"{scope:sql} {self._build_history_query()}", user_keys)
        indptr = indptr.astype(np.int64)
        entries = HistoryEntries(
            nodes=gather_values(self._nodes_by_shifted_key, codes >> STATE_BITS, self._thread_count),
            states=(codes & (STATE_COUNT - 1)).astype(np.uint8),
            features=features,
        )
        if self._needs_recency_order:
            entries = _sort_by_recency(entries, indptr)
        if with_repeats:
            preranked = self._fetch_repeat_candidates(db, scope, user_keys)
        else:
            preranked = Csr(np.zeros(user_count + 1, np.uint32), np.zeros(0, np.int32), np.zeros(0, np.float32))
        return Histories(
            indptr=indptr,
            entries=entries,
            user_offsets=self._fetch_user_offsets(db, scope) if self.has_offsets else np.zeros(user_count),
            has_session=self._find_open_sessions(entries, indptr),
            preranked=preranked,
            max_length=int(np.diff(indptr).max(initial=0)),
        )

    def fetch_session_features(self, db: Database) -> Array:
        """Return the features of an item that a session contains n times, in column n - 1."""
        if not self.feature_names:
            return np.empty((0, MAX_SESSION_OCCURRENCES))
        schema = self._model.schema
        session = t"flatten([repeat([times::VARCHAR], times) FOR times IN range(1, {MAX_SESSION_OCCURRENCES + 1})])"
        features = db.fetch_arrays(t"""
            WITH anonymous_user AS (SELECT -1 AS user_key), no_pairs AS (FROM {schema}.merged_pairs LIMIT 0),
                session_only_pairs AS (FROM {schema}.with_session('anonymous_user', 'no_pairs', {session}))
            SELECT {join_sql(", ", self.feature_names)}
            FROM (SELECT *, 'NaN'::DOUBLE AS {STEP_ID.name:id} FROM {schema}.history('session_only_pairs'))
            ORDER BY events
        """)
        return np.array(list(features.values()), np.float64)

    def _find_open_sessions(self, entries: HistoryEntries, indptr: Array) -> Array:
        has_session = np.zeros(len(indptr) - 1, bool)
        if IN_SESSION.name in self.feature_names:
            in_session = np.flatnonzero(entries.features[self.feature_names.index(IN_SESSION.name)])
            positive_entries = in_session[entries.states[in_session] != SEEN_ONLY]
            has_session[np.searchsorted(indptr, positive_entries, "right") - 1] = True
        return has_session

    def _build_history_query(self) -> Template:
        """Return a query of each entry's user_key, code and features, and last its position if the order matters."""
        schema = self._model.schema
        item_code = t"CASE WHEN item_key < 0 THEN 0 ELSE item_key + 1 END * {STATE_COUNT}"
        if self._model.settings.by == "user":
            neighbor_code = t"(neighbor_key + {self._model.stats.item_count} + 1) * {STATE_COUNT}"
            return t"""
                SELECT user_key, {item_code} + {SEEN_ONLY}, 0 FROM batch_histories WHERE is_seen
                UNION ALL
                SELECT user_key, {neighbor_code} + {POSITIVE}, similarity
                FROM batch JOIN {schema}.top_neighbors ON user_key = query_key
            """
        names = [*self.feature_names, "history_position"] if self._needs_recency_order else self.feature_names
        features = join_sql("", (t", coalesce({name:id}::DOUBLE, 0)" for name in names))
        state = t"CASE WHEN NOT is_seen THEN {POSITIVE_UNSEEN} WHEN liked THEN {POSITIVE} ELSE {SEEN_ONLY} END"
        source = t"{schema}.residuals('batch_histories')" if self.has_offsets else t"batch_histories"
        entries = t"SELECT *, steps_back AS {STEP_ID.name:id} FROM {source}"
        return t"SELECT user_key, {item_code} + {state} {features} FROM ({entries})"

    def _fetch_by_user(self, db: Database, query: Template, user_keys: Array) -> Csr:
        """Group the result of `query` by its first column, user_key. The second is `indices`, and the rest `data`."""
        stats = self._model.stats
        expected_row_count = stats.event_count * len(user_keys) / max(stats.user_count, 1)
        entry_user_keys, indices, *columns = db.fetch_arrays(query, expected_row_count).values()
        data: Array = np.array(columns, np.float64).reshape(len(columns), len(indices))

        min_key = user_keys[0] if len(user_keys) else 0
        rows_by_key = np.zeros(int(user_keys.max(initial=min_key)) - min_key + 1, np.int32)
        rows_by_key[user_keys - min_key] = np.arange(len(user_keys))
        rows = gather_values(rows_by_key, entry_user_keys - min_key, self._thread_count)
        return build_csr(rows, len(user_keys), indices, data, self._thread_count)

    def _fetch_user_offsets(self, db: Database, scope: str) -> Array:
        return db.fetch_arrays(t"""
            {scope:sql}, offset_pairs AS (SELECT user_key, -1 AS item_key FROM batch)
            SELECT user_offset FROM {self._model.schema}.with_offsets('offset_pairs') ORDER BY user_key
        """)["user_offset"]

    def _fetch_repeat_candidates(self, db: Database, scope: str, user_keys: Array) -> Csr:
        """Return each user's repeat candidates, in the order of their ranks."""
        schema = self._model.schema
        item_scores_table = f"{schema}.item_scores"
        query = t"""
            {scope:sql}
            SELECT user_key, item_key, score, rank
            FROM {schema}.repeat_candidates('batch_histories', {item_scores_table})
        """
        indptr, item_keys, (scores, ranks) = self._fetch_by_user(db, query, user_keys)
        row_starts = indptr[:-1].repeat(np.diff(indptr))
        order = _invert_permutation(row_starts + ranks.astype(np.intp) - 1)
        return Csr(indptr, self._nodes_by_key[item_keys[order]], scores[order].astype(np.float32))

    @cached_property
    def _nodes_by_shifted_key(self) -> Array:
        return np.concatenate([[-1], self._nodes_by_key], dtype=np.int32)


def _sort_by_recency(entries: HistoryEntries, indptr: Array) -> HistoryEntries:
    """Sort each row by its last feature, history_position, and drop that feature.

    It numbers the positive entries and the others separately, so the others fill the row from its end.
    """
    positions = entries.features[-1].astype(np.int64)
    lengths = np.diff(indptr)
    order = _invert_permutation(
        np.where(entries.states, indptr[:-1].repeat(lengths) + positions, indptr[1:].repeat(lengths) - 1 - positions)
    )
    features = np.ascontiguousarray(entries.features[:-1, order])
    return HistoryEntries(entries.nodes[order], entries.states[order], features)


def _invert_permutation(positions: Array) -> Array:
    order = np.empty(len(positions), np.intp)
    order[positions] = np.arange(len(positions))
    return order

"""A `ModelIndex` with every user's history in memory, which answers for one user or item without SQL.

A call takes some tens of microseconds, so its path avoids named tuple constructors and other small overheads.
"""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from copy import copy
from itertools import repeat
from typing import NamedTuple

import numpy as np

from itemcf_db.database.executor import Database
from itemcf_db.database.limits import get_memory_limit
from itemcf_db.database.quoting import Sql
from itemcf_db.engine.csr import Array
from itemcf_db.errors import OptionError
from itemcf_db.progress import log
from itemcf_db.ranking import sql_backend
from itemcf_db.ranking.batching import build_batch_scope, fetch_event_counts, split_by_size
from itemcf_db.ranking.history_reader import MAX_SESSION_OCCURRENCES
from itemcf_db.ranking.index_factory import BYTES_PER_FETCHED_EVENT
from itemcf_db.ranking.kernels.cold_start import ColdStartKernel
from itemcf_db.ranking.kernels.recommend import INT32, ListKernel, create_named_tuple
from itemcf_db.ranking.kernels.structures import NO_BACKFILL, NO_ITEMS, ORIGIN_PRERANKED, Histories, RuleArrays
from itemcf_db.ranking.kernels.weight_sets import WeightSetKernel
from itemcf_db.ranking.model_index import ModelIndex, SimilarItemCandidates
from itemcf_db.ranking.request import Request
from itemcf_db.ranking.requested_users import store_requested_users
from itemcf_db.ranking.rows import ORIGINS, REPEAT_ORIGIN, Neighbor, Recommendation, parse_integer_id
from itemcf_db.ranking.validation import require_capabilities, split_source_condition, validate_rules

MAX_BATCH_BYTES = 250_000_000
MAX_RULE_CACHE_BYTES = 64_000_000
RULE_BYTES_PER_ITEM = 48
RULE_BYTES_PER_NEIGHBOR = 16
RULE_OVERHEAD_BYTES = 2000
MIN_CACHED_RULES = 8
MAX_WARMED_RULES = 32
RULE_LIFETIME_FACTOR = 200  # Rules with SQL expire after this multiple of their evaluation time.
UNLIMITED_QUOTA = 2**31 - 1
UNKNOWN_NODE = -1
UNKNOWN_NODES = repeat(UNKNOWN_NODE)


class HistoryRow(NamedTuple):
    """The location of one user's history."""

    histories: Histories
    row: int


class CachedRules(NamedTuple):
    arrays: RuleArrays
    expires_at: float  # On the clock of `time.monotonic`.
    request: Request
    filtered_candidates: SimilarItemCandidates | None  # The neighbors that pass a `where` that refers to `source`.


class ServingIndex:
    """No change to it is visible to a running call: `create_refreshed_copy` returns a new index instead."""

    def __init__(self, db: Database, index: ModelIndex, with_repeats: bool) -> None:
        self.index = index
        self.model = index.model
        self.with_repeats = with_repeats
        self.version: object = None

        schema = self.model.schema
        stats = self.model.stats
        items = db.fetch_rows(t"""
            SELECT item_id, events > 0 FROM {schema}.item_scores JOIN {schema}.item_keys USING (item_id)
            ORDER BY tie_rank
        """)
        self._items_by_id = {item_id: item for item, (item_id, _) in enumerate(items)}
        self._eventless_item_ids = {item_id for item_id, has_events in items if not has_events}
        self._item_ids: list[int | str] = list(
            map(parse_integer_id, self._items_by_id) if stats.has_integer_item_ids else self._items_by_id
        )
        # Slicing this array is faster than creating a one-element array for each call.
        self._row_numbers = np.arange(max(stats.user_count, stats.item_count) + 1, dtype=np.int32)

        anonymous_user = db.create_temp_table("anonymous_user", "SELECT -1 AS user_key, '' AS user_id")
        self._anonymous_history = self._fetch_histories(db, anonymous_user)[""]
        self._has_histories = False
        self._initial_histories: dict[str, HistoryRow] = {}
        self._updated_histories: dict[str, HistoryRow] = {}
        self._new_event_digests: dict[str, int] = {}
        self._title_digest: int | None = None
        self._titles: list[str | None] = []
        self._similar_item_candidates: SimilarItemCandidates | None = None
        self._rule_cache: dict[str, CachedRules] = {}

    def create_refreshed_copy(self, db: Database, version: object) -> ServingIndex:
        """Return an index of the same model with the current events and titles, and an empty rule cache."""
        refreshed = copy(self)
        refreshed.version = version
        refreshed._rule_cache = {}
        refreshed._refresh_histories(db)
        refreshed._refresh_titles(db)
        return refreshed

    def _refresh_histories(self, db: Database) -> None:
        """Fetch all histories the first time, and later those of the users whose events since the build changed."""
        previous_digests = self._new_event_digests
        # DuckDB's hash() collides on ordinary strings, so the digests are MD5.
        self._new_event_digests = dict(
            db.fetch_rows(t"""
                SELECT user_id, bit_xor(md5_number(to_json(event_row)))
                FROM cf_work.events(after_load := {self.model.stats.last_load_id}) AS event_row GROUP BY ALL
            """)
        )
        changed_user_ids = [user_id for user_id, _ in self._new_event_digests.items() ^ previous_digests.items()]
        row_count = 0
        if not self._has_histories:
            self._initial_histories = self._fetch_histories(db, store_requested_users(db, self.model))
            self._has_histories = True
            row_count = len(self._initial_histories)
        elif changed_user_ids:
            with db.register_table("changed_users", {"user_id": np.array(changed_user_ids, object)}):
                changed_users = store_requested_users(db, self.model, "changed_users")
            # The dictionary is shared with the previous index, so it must not be updated in place.
            self._updated_histories = self._updated_histories | self._fetch_histories(db, changed_users)
            row_count = len(changed_user_ids)
        if row_count > len(self._row_numbers):
            self._row_numbers = np.arange(row_count, dtype=np.int32)

    def _refresh_titles(self, db: Database) -> None:
        digest = db.fetch_value("SELECT bit_xor(md5_number(item_id || chr(0) || title)) FROM items")
        if digest != self._title_digest or not self._titles:
            self._title_digest = digest
            rows = db.fetch_rows(
                t"SELECT title FROM {self.model.schema}.item_scores LEFT JOIN items USING (item_id) ORDER BY tie_rank"
            )
            self._titles = [title for (title,) in rows]

    def _fetch_histories(self, db: Database, users_table: Sql) -> dict[str, HistoryRow]:
        """Return the history of each user of `users_table`, by user id."""
        user_keys, event_counts = fetch_event_counts(db, self.model, users_table)
        user_ids = db.fetch_arrays(t"SELECT user_id FROM {users_table} ORDER BY user_key")["user_id"].tolist()
        max_batch_bytes = min(get_memory_limit(db) / 6, MAX_BATCH_BYTES)
        history_rows: list[HistoryRow] = []
        for batch_keys in split_by_size(user_keys, event_counts * BYTES_PER_FETCHED_EVENT, max_batch_bytes):
            scope = build_batch_scope(self.model, users_table, batch_keys)
            histories = self.index.fetch_histories(db, scope, batch_keys, self.with_repeats)
            history_rows += [create_named_tuple(HistoryRow, (histories, row)) for row in range(len(batch_keys))]
        return dict(zip(user_ids, history_rows, strict=True))

    def prepare_request(self, db: Database, request: Request, for_similar_items: bool = False) -> None:
        """Run the SQL whose results `request` needs and this index does not hold yet."""
        if for_similar_items and not self._similar_item_candidates:
            self._similar_item_candidates = self.index.fetch_similar_item_candidates(db)
        if request.rules.new:
            require_capabilities(db, self.model, "text")
            self.index.prepare_cold_start(db)
        if not self._get_cached_rules(request, for_similar_items):
            self._cache_rules(db, request, for_similar_items)

    def _cache_rules(self, db: Database, request: Request, for_similar_items: bool) -> None:
        start_time = time.monotonic()
        rules = validate_rules(db, self.model, request.rules, for_similar_items=for_similar_items)
        rules, pair_condition = split_source_condition(db, rules) if for_similar_items else (rules, None)
        arrays = self.index.fetch_rule_arrays(db, rules)
        candidates = self.index.fetch_similar_item_candidates(db, pair_condition) if pair_condition else None
        lifetime_seconds = float("inf")
        if request.rules.has_sql:  # A SQL condition may read the clock, so it is evaluated again periodically.
            lifetime_seconds = max(1, RULE_LIFETIME_FACTOR * (time.monotonic() - start_time))
        entry_bytes = RULE_BYTES_PER_ITEM * len(self._item_ids) + RULE_OVERHEAD_BYTES
        if candidates:
            entry_bytes += RULE_BYTES_PER_NEIGHBOR * sum(len(group.supports) for group in candidates)
        max_entry_count = max(MIN_CACHED_RULES, MAX_RULE_CACHE_BYTES // entry_bytes)
        rule_cache = dict(list(self._rule_cache.items())[-max_entry_count:])
        rule_cache[request.rule_key] = CachedRules(arrays, start_time + lifetime_seconds, request, candidates)
        self._rule_cache = rule_cache

    def _get_cached_rules(self, request: Request, for_similar_items: bool = False) -> CachedRules | None:
        cached = self._rule_cache.get(request.rule_key)
        if cached and time.monotonic() < cached.expires_at and (for_similar_items or not cached.filtered_candidates):
            return cached
        return None

    def warm_up(self, db: Database, previous_index: ServingIndex | None, request: Request) -> None:
        """Prepare for `request` and for the latest requests to `previous_index`, and compile the kernels."""
        for_similar_items = False
        if previous_index:
            for cached in list(previous_index._rule_cache.values())[-MAX_WARMED_RULES:]:
                with suppress(OptionError):  # A column that the rule uses may have been dropped.
                    self.prepare_request(db, cached.request, bool(cached.filtered_candidates))
            for_similar_items = bool(previous_index._similar_item_candidates) and self.model.settings.by == "item"
        self.prepare_request(db, request, for_similar_items)
        if cached_rules := self._get_cached_rules(request):
            for session in (NO_ITEMS, np.array([UNKNOWN_NODE, 1], INT32)):
                self._run_kernel(
                    self.index.kernel,
                    cached_rules.arrays,
                    *self._anonymous_history,
                    offset=0,
                    length=1,
                    repeat_quota=0,
                    session=session,
                )

    def recommend(
        self,
        user_id: str | None,
        session_ids: Sequence[str],
        length: int,
        request: Request,
        excluded_ids: Sequence[str],
    ) -> list[Recommendation] | None:
        """Return the list for `user_id` and the items `session_ids`, or None if the request needs SQL."""
        cached = self._get_cached_rules(request)
        options = request.rules
        repeat_quota = options.repeats
        index = self.index
        if not cached or (repeat_quota and not self.with_repeats) or (options.new and not index.cold_start_kernel):
            return None

        history_row = user_id and (self._updated_histories.get(user_id) or self._initial_histories.get(user_id))
        session: Array | None = NO_ITEMS
        if session_ids:
            if repeat_quota:
                if user_id is None:
                    return None
                excluded_ids = (*excluded_ids, *session_ids)
            session = self._encode_session(session_ids)
        elif not history_row and user_id is not None:
            log.warning(sql_backend.UNKNOWN_USER_WARNING, user_id, sql_backend.HOT_ITEMS_FALLBACK)
        if session is None:
            return None

        histories, row = history_row or self._anonymous_history
        kernel = index.get_kernel(options.new, length) if options.new else index.kernel
        entries = self._run_kernel(
            kernel, cached.arrays, histories, row, options.offset, length, repeat_quota, excluded_ids, session
        )
        item_ids = self._item_ids
        titles = self._titles
        # A cold-start item's origin is -1, which selects the last of ORIGINS.
        return [
            create_named_tuple(
                Recommendation,
                (
                    item_ids[item],
                    score,
                    rank,
                    titles[item],
                    ORIGINS[origin if origin < REPEAT_ORIGIN else REPEAT_ORIGIN],
                    None,
                ),
            )
            for rank, item, score, origin in entries
        ]

    def _encode_session(self, session_ids: Sequence[str]) -> Array | None:
        """Return the session in the layout of `merge_session`, or None if it needs SQL."""
        if not self.index.supports_sessions:
            return None
        occurrence_counts: dict[str, int] = {}  # A Counter would add a tenth to the time of the call.
        for item_id in session_ids[::-1]:
            occurrence_counts[item_id] = occurrence_counts.get(item_id, 0) + 1
        if len(session_ids) > MAX_SESSION_OCCURRENCES and max(occurrence_counts.values()) > MAX_SESSION_OCCURRENCES:
            return None
        items = [*map(self._items_by_id.get, occurrence_counts, UNKNOWN_NODES)]  # noqa: B912 - UNKNOWN_NODES is infinite
        if UNKNOWN_NODE in items or not self._eventless_item_ids.isdisjoint(occurrence_counts):
            unknown_ids = (
                item_id
                for item_id in dict.fromkeys(session_ids)
                if item_id not in self._items_by_id or item_id in self._eventless_item_ids
            )
            log.warning(sql_backend.UNKNOWN_SESSION_ITEMS_WARNING, ", ".join(map(repr, unknown_ids)))
        return np.array([*items, *occurrence_counts.values()], INT32)

    def find_similar_items(
        self, item_id: str, length: int, request: Request, excluded_ids: Sequence[str]
    ) -> list[Neighbor] | None:
        """Return the neighbors of `item_id`, or None if the request needs SQL."""
        cached = self._get_cached_rules(request, for_similar_items=True)
        options = request.rules
        row = self._items_by_id.get(item_id)
        candidates = self._similar_item_candidates
        if not cached or not candidates or row is None or (options.new and not self.index.cold_start_kernel):
            return None

        main, cold_start = cached.filtered_candidates or candidates
        rules = cached.arrays._replace(backfill=NO_BACKFILL)
        kernel = self.index.get_kernel(options.new, length, cold_start.histories)
        entries = self._run_kernel(
            kernel, rules, main.histories, row, options.offset, length, UNLIMITED_QUOTA, excluded_ids
        )
        # An origin identifies an entry among the row's preranked candidates, and is complemented for a cold-start item.
        main_base = main.histories.preranked.indptr.item(row) - ORIGIN_PRERANKED
        neighbors = []
        for rank, item, _, origin in entries:
            if origin > 0:
                source = main
                entry = main_base + origin
            else:
                source = cold_start
                entry = cold_start.histories.preranked.indptr.item(row) + ~origin - ORIGIN_PRERANKED
            similarity = source.similarities.item(entry)
            support = source.supports.item(entry)
            neighbors.append(
                create_named_tuple(Neighbor, (self._item_ids[item], similarity, rank, self._titles[item], support))
            )
        # SQL reports an item without events or neighbors as unknown.
        return neighbors if neighbors or item_id not in self._eventless_item_ids else None

    def _run_kernel(
        self,
        kernel: ListKernel | WeightSetKernel | ColdStartKernel,
        rules: RuleArrays,
        histories: Histories,
        row: int,
        offset: int,
        length: int,
        repeat_quota: int,
        excluded_ids: Sequence[str] = (),
        session: Array = NO_ITEMS,
    ) -> Iterable[tuple[int, int, float, int]]:
        """Return the rank, item, score and origin of up to `length` list entries, after the first `offset`."""
        excluded_items = NO_ITEMS
        if excluded_ids:
            excluded_items = np.array([self._items_by_id.get(item_id, UNKNOWN_NODE) for item_id in excluded_ids], INT32)
        rows = self._row_numbers[row : row + 1]
        lists = kernel.run(rules, histories, rows, offset + length, repeat_quota, excluded_items, session)
        ranks = range(1, offset + length + 1)
        entries = zip(ranks, lists.items.tolist(), lists.scores.tolist(), lists.origins.tolist())  # noqa: B905 - a keyword is slower
        return list(entries)[offset:] if offset else entries

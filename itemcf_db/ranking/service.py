"""Serves the list of one user or item, from an in-memory index or from SQL. Both backends return the same rows."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from itemcf_db.catalog import models
from itemcf_db.catalog.records import Model
from itemcf_db.connections.manager import ConnectionManager
from itemcf_db.database.executor import Database
from itemcf_db.database.limits import get_memory_limit
from itemcf_db.errors import OptionError
from itemcf_db.messages import ID, Option
from itemcf_db.options.base import parse_option
from itemcf_db.options.commands import COMMAND_OPTIONS, validate_option_names
from itemcf_db.options.parsers import parse_id, parse_ids
from itemcf_db.options.rules import MAX_N, ItemRules, parse_list_length
from itemcf_db.ranking import sql_backend
from itemcf_db.ranking.index_factory import count_edges, create_index, estimate_serving_bytes
from itemcf_db.ranking.request import Request, RequestCache
from itemcf_db.ranking.rows import Neighbor, Recommendation
lazy from itemcf_db.ranking.model_index import ModelIndex
lazy from itemcf_db.ranking.serving_index import ServingIndex

# The version of an index that a background thread replaces, so that a request need not check the database.
BACKGROUND_VERSION = sentinel("BACKGROUND_VERSION")

# The estimated time to build an index. It is built once SQL requests have taken that long in total, which bounds the
# total time at twice that of the better backend.
INDEX_BUILD_BASE_SECONDS = 0.15
INDEX_BUILD_SECONDS_PER_EVENT = 1e-7


class RecommendationService:
    """Caches the indexes of one connection's models, and chooses the backend for each request.

    `recommend` and `find_similar` take three keywords. With `build_immediately`, the index is built on the first
    request. With `non_blocking`, the call returns None if it would have to run SQL. The id of the build that
    computed the list is appended to `build_ids`.
    """

    def __init__(self, connection: ConnectionManager, default_options: Mapping[str, Any]) -> None:
        self._connection = connection
        self._request_cache = RequestCache(default_options)
        self._get_data_version: Callable[[], object] = connection.get_version
        self._index_build_lock = threading.Lock()
        # These four are keyed by model name. A model index is None if no kernel can be derived from the model's SQL.
        self._model_indexes: dict[str, tuple[Model, ModelIndex | None]] = {}
        self._serving_indexes: dict[str, ServingIndex] = {}
        self._index_bytes: dict[str, int] = {}
        self._sql_seconds: dict[str, float] = defaultdict(float)

    @property
    def index_bytes(self) -> int:
        """The estimated memory of all serving indexes."""
        return sum(self._index_bytes.values())

    def drop_indexes(self, *model_names: str) -> None:
        """Free the indexes of `model_names`, or of all models if no name is passed."""
        for cache in (self._model_indexes, self._serving_indexes, self._index_bytes, self._sql_seconds):
            for model_name in model_names or list(cache):
                cache.pop(model_name, None)

    def get_model_index(self, db: Database, model: Model) -> ModelIndex | None:
        """Return the cached index of `model`. It is built if it is missing, or belongs to an earlier build."""
        indexed_model, index = self._model_indexes.get(model.name, (None, None))
        if indexed_model != model:
            index = create_index(db, model)
            self._model_indexes[model.name] = (model, index)
        return index

    def recommend(
        self,
        model_name: str,
        user: Any,
        items: Any,
        n: Any,
        why: bool,
        options: dict[str, Any],
        *,
        build_immediately: bool = False,
        non_blocking: bool = False,
        build_ids: list[int] | None = None,
    ) -> list[Recommendation] | None:
        """Return the top `n` items for `user` and the session `items`, each if not None. This is the hot path."""
        user_id = None if user is None else parse_option("user", parse_id, user)
        session_items = () if items is None else parse_option("items", parse_ids, items)
        list_length, excluded_items, request = self._parse_request(n, options)

        # Only SQL computes `why`.
        if not why and (index := self._get_current_index(model_name, request)):
            rows = index.recommend(user_id, session_items, list_length, request, excluded_items)
            if rows is not None:
                if build_ids is not None:
                    build_ids.append(index.model.build_id)
                return rows
        if non_blocking:
            return None

        with self._open_backends(
            model_name, request, allow_index=not why, build_immediately=build_immediately
        ) as backends:
            db, model, index = backends
            if build_ids is not None:
                build_ids.append(model.build_id)
            if index:
                rows = index.recommend(user_id, session_items, list_length, request, excluded_items)
                if rows is not None:
                    return rows
            rules = replace(request.rules, exclude=excluded_items)
            return sql_backend.fetch_recommendations(db, model, user_id, session_items, list_length, why, rules)

    def find_similar(
        self,
        model_name: str,
        item: Any,
        user: Any,
        n: Any,
        options: dict[str, Any],
        *,
        build_immediately: bool = False,
        non_blocking: bool = False,
        build_ids: list[int] | None = None,
    ) -> list[Neighbor] | None:
        """Return the `n` nearest neighbors of `item`, or of `user`. Only SQL finds similar users."""
        if (user is None) == (item is None):
            raise OptionError(t"Specify exactly one of {Option('item', ID)} and {Option('user', ID)}.")
        if "repeats" in options or "popularity_scale" in options:  # The request cache accepts those of `recommend`.
            validate_option_names(options, COMMAND_OPTIONS["similar"])
        is_item_query = user is None
        query_id = parse_option("item", parse_id, item) if is_item_query else parse_option("user", parse_id, user)
        list_length, excluded_items, request = self._parse_request(n, options)

        if is_item_query and (index := self._get_current_index(model_name, request)):
            rows = index.find_similar_items(query_id, list_length, request, excluded_items)
            if rows is not None:
                if build_ids is not None:
                    build_ids.append(index.model.build_id)
                return rows
        if non_blocking:
            return None

        with self._open_backends(
            model_name, request, allow_index=is_item_query, build_immediately=build_immediately, for_similar_items=True
        ) as (db, model, index):
            if build_ids is not None:
                build_ids.append(model.build_id)
            if index:
                rows = index.find_similar_items(query_id, list_length, request, excluded_items)
                if rows is not None:
                    return rows
            rules = ItemRules.from_options(vars(request.rules) | {"exclude": excluded_items})
            if is_item_query:
                return sql_backend.fetch_similar_items(db, model, query_id, list_length, rules)
            return sql_backend.fetch_similar_users(db, model, query_id, list_length, rules)

    def follow_snapshot(self, options: Mapping[str, Any]) -> None:
        """Build every model's index now, and rebuild it from each new snapshot before that snapshot serves requests."""
        snapshot = self._connection.snapshot
        assert snapshot
        request = self._request_cache.get_request(options)
        with self._connection.use_database(request.run_options) as db:
            self._warm_up_indexes(db, request)
        # A new object() equals no index's version.
        self._get_data_version = lambda: object() if snapshot.is_file_replaced() else BACKGROUND_VERSION
        snapshot.prepare_copy = lambda new_db: self._warm_up_indexes(new_db, request)
        snapshot.discard_prepared = self.drop_indexes
        snapshot.start_refresh_thread()

    def _warm_up_indexes(self, db: Database, request: Request) -> None:
        """Replace each serving index with one that is current in `db` and prepared for `request`."""
        built_models = models.read_models(db)
        for dropped_name in self._serving_indexes.keys() - {model.name for model in built_models}:
            self.drop_indexes(dropped_name)
        for model in built_models:
            if not self._should_use_index(model, request, build_immediately=True, for_similar_items=False):
                continue
            previous_index = self._serving_indexes.get(model.name)
            if index := self._load_serving_index(db, model, version=object(), with_repeats=False):
                index.warm_up(db, previous_index, request)
                index.version = BACKGROUND_VERSION
                self._serving_indexes[model.name] = index

    def _parse_request(self, n: Any, options: dict[str, Any]) -> tuple[int, tuple[str, ...], Request]:
        """Return the list length, the excluded items and the other options. This removes `exclude` from `options`.

        The result is a plain tuple, because a named tuple would add a call to the hot path.
        """
        exclude = options.pop("exclude", None)
        list_length = n if type(n) is int and 0 < n <= MAX_N else parse_list_length(n)
        excluded_items = () if exclude is None else parse_option("exclude", parse_ids, exclude)
        return list_length, excluded_items, self._request_cache.get_request(options)

    def _get_current_index(self, model_name: str, request: Request) -> ServingIndex | None:
        """Return the model's serving index, if `request` may use it and the data has not changed. This runs no SQL."""
        index = self._serving_indexes.get(model_name)
        if index and request.run_options.engine != "sql" and index.version == self._get_data_version():
            return index
        return None

    @contextmanager
    def _open_backends(
        self,
        model_name: str,
        request: Request,
        *,
        allow_index: bool,
        build_immediately: bool,
        for_similar_items: bool = False,
    ) -> Iterator[tuple[Database, Model, ServingIndex | None]]:
        """Yield a read transaction, the model, and its serving index if `request` should use one."""
        version = self._get_data_version()  # It is read first, so that any later write invalidates the index.
        with self._connection.use_database(request.run_options) as db, db.read_transaction():
            model = models.require_model(db, model_name)
            index = None
            if allow_index and self._should_use_index(
                model, request, build_immediately=build_immediately, for_similar_items=for_similar_items
            ):
                with self._index_build_lock:
                    index = self._load_serving_index(db, model, version, with_repeats=bool(request.rules.repeats))
                    if index:
                        self._serving_indexes[model_name] = index
            if index:
                index.prepare_request(db, request, for_similar_items)
            start_time = time.perf_counter()
            yield db, model, index
            self._sql_seconds[model_name] += time.perf_counter() - start_time

    def _should_use_index(
        self, model: Model, request: Request, *, build_immediately: bool, for_similar_items: bool
    ) -> bool:
        engine = request.run_options.engine
        if engine == "sql" or model.settings.neighborhood == "rated":
            return False
        if for_similar_items and model.settings.by == "user":
            return False
        if build_immediately or engine == "compiled" or model.name in self._serving_indexes:
            return True
        build_seconds = INDEX_BUILD_BASE_SECONDS + model.stats.event_count * INDEX_BUILD_SECONDS_PER_EVENT
        return self._sql_seconds[model.name] >= build_seconds

    def _load_serving_index(
        self, db: Database, model: Model, version: object, *, with_repeats: bool
    ) -> ServingIndex | None:
        """Return the serving index of `model` at `version`, by reusing, refreshing or rebuilding the cached one."""
        index = self._serving_indexes.get(model.name)
        if index and index.with_repeats:
            with_repeats = True  # A rebuild keeps the repeat candidates that an earlier request needed.
        if not index or index.model != model or index.with_repeats != with_repeats:
            index = self._create_serving_index(db, model, with_repeats)
        elif index.version == version:
            return index
        return index.create_refreshed_copy(db, version) if index else None

    def _create_serving_index(self, db: Database, model: Model, with_repeats: bool) -> ServingIndex | None:
        """Return None if the model has no kernel, or if all indexes together would exceed half of the memory limit."""
        index_bytes = estimate_serving_bytes(model, count_edges(db, model), with_repeats)
        other_index_bytes = self.index_bytes - self._index_bytes.get(model.name, 0)
        if index_bytes + other_index_bytes > get_memory_limit(db) / 2:
            self.drop_indexes(model.name)
            return None
        model_index = self.get_model_index(db, model)
        if not model_index:
            return None
        serving_index = ServingIndex(db, model_index, with_repeats)
        self._index_bytes[model.name] = index_bytes
        return serving_index

"""The view `co_ratings` for the compiled engine: what each column depends on, and how its array is fetched.

`co_ratings` joins the macro `similarity_input` with itself on `user_key`. Under `by="user"` that macro swaps the two
keys, so in this module an item is whatever is compared, and a user is whatever two items share.
"""

from collections import defaultdict
from dataclasses import replace
from string.templatelib import Template
from typing import Any

import numpy as np
from numpy.typing import NDArray

from itemcf_db.catalog.records import Model
from itemcf_db.database.executor import Database
from itemcf_db.database.quoting import Sql, join_sql, render_sql
from itemcf_db.engine.expression import Column, transpose_expression
from itemcf_db.engine.plan_parser import ID, Aggregation, UnsupportedQueryError, parse_aggregation
from itemcf_db.messages import Message, Option
from itemcf_db.training import features
from itemcf_db.training.repeated_pairs import partition_by_key
lazy from itemcf_db.engine.csr import choose_index_dtype
lazy from itemcf_db.engine.join_job import JoinEntries, SelfJoin

INPUT_CTE = Sql("cf_similarity_input")
PAIR_COLUMNS = ("value", "step", "freshness")
ITEM_COLUMNS = ("users", "fresh_users", "total", "mean", "norm", "idf_norm", "bias")
USER_COLUMNS = ("items", "mean", "bias")
TOTAL_COLUMNS = (
    "total_users",
    "total_items",
    "total_value",
    "global_mean",
    "max_abs_value",
    "rating_step",
    "rating_levels",
)
# For each column of `co_ratings`: the side of the join that it depends on, and its name there.
COLUMN_ROLES = {
    **{f"item_{name}": Column("row", name) for name in (ID, *ITEM_COLUMNS)},
    **{f"neighbor_{name}": Column("col", name) for name in (ID, *ITEM_COLUMNS)},
    **{f"item_{name}": Column("left", name) for name in PAIR_COLUMNS},
    **{f"neighbor_{name}": Column("right", name) for name in PAIR_COLUMNS},
    **{f"user_{name}": Column("key", name) for name in USER_COLUMNS},
    **{name: Column("fixed", name) for name in TOTAL_COLUMNS},
}
SQL_TYPES = frozendict({np.uint16: "USMALLINT", np.uint32: "UINTEGER", np.float64: "DOUBLE"})
BYTES_PER_PAIR = 20
BYTES_PER_PAIR_VALUE = 28
BYTES_PER_KEY = 150


class CoRatings:
    """The join source of the measures that read `co_ratings`. Measures that share one fetch its arrays only once."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._pending_aggregations: list[Aggregation] = []
        self._pairs: dict[str, NDArray[Any]] = {}
        self._stats: dict[Column, NDArray[Any]] = {}

    def translate_measure(self, supported_pairs: Template) -> Aggregation:
        aggregation = translate_pairs_query(self._db, supported_pairs, "co_ratings", COLUMN_ROLES)
        self._pending_aggregations.append(aggregation)
        return aggregation

    def format_bindings(self, model: Model) -> list[Template]:
        """Return the CTEs that bind the unqualified names in a measure, which all models share, to `model`."""
        views = ("co_ratings", "feedback")
        return [t"{view:sql} AS NOT MATERIALIZED (FROM {model.public_schema}.{view:sql})" for view in views]

    def estimate_row_count(self, model: Model) -> float:
        join_keys = features.format_event_counts(model) if model.settings.by == "item" else t"{model.schema}.item_keys"
        return float(self._db.fetch_value(t"SELECT coalesce(sum(pow(events, 2)), 0) FROM {join_keys}"))

    def estimate_bytes(self, model: Model) -> int:
        """Estimate the memory that the engine needs for the result of `fetch_join`."""
        stats = model.stats
        key_count = (stats.feature_count or stats.user_count) + stats.item_count
        bytes_per_pair = BYTES_PER_PAIR + BYTES_PER_PAIR_VALUE * len(self._list_pair_columns(model))
        return get_max_pair_count(model) * bytes_per_pair + key_count * BYTES_PER_KEY

    def fetch_join(self, aggregation: Aggregation, model: Model) -> SelfJoin:
        """Fetch the keys of the self-join, and an array for each column that `aggregation` reads."""
        db = self._db
        stats = model.stats
        if model.settings.by == "item":
            item_count = stats.item_count
            user_count = stats.feature_count or stats.user_count
        else:
            item_count = stats.user_count
            user_count = stats.item_count
        dtypes = {"item_key": choose_index_dtype(item_count), "user_key": choose_index_dtype(user_count)}
        pairs = self._pairs or _fetch_pairs(
            db, model, dtypes | dict.fromkeys(self._list_pair_columns(model), np.float64)
        )
        if not self._pairs:
            self._stats = self._fetch_all_stats(model, item_count, user_count)
        self._pending_aggregations.remove(aggregation)
        self._pairs = pairs if self._pending_aggregations else {}  # The last join may free the pairs as it sorts them.

        values: dict[Column, NDArray[Any]] = {}
        for name in PAIR_COLUMNS:
            values[Column("left", name)] = values[Column("right", name)] = pairs.get(name, np.ones(1))
        values |= self._stats
        entries = JoinEntries(pairs["item_key"], pairs["user_key"])
        return SelfJoin(item_count, user_count, fetch_tie_order(db, model), entries, values, position_name="step")

    def _fetch_all_stats(self, model: Model, item_count: int, user_count: int) -> dict[Column, NDArray[Any]]:
        db = self._db
        stats = {}
        for name, array in _fetch_stats(db, model, "item", item_count, self._list_columns("row", "col")).items():
            stats[Column("row", name)] = stats[Column("col", name)] = array
        for name, array in _fetch_stats(db, model, "user", user_count, self._list_columns("key")).items():
            stats[Column("key", name)] = array
        for name, array in _fetch_totals(db, model, self._list_columns("fixed")).items():
            stats[Column("fixed", name)] = array
        return stats

    def _list_columns(self, *sides: str) -> list[str]:
        columns = (column for aggregation in self._pending_aggregations for column in aggregation.find_columns())
        return sorted({column.name for column in columns if column.side in sides})

    def _list_pair_columns(self, model: Model) -> list[str]:
        """Return the columns that must be fetched for every pair. A binary `value` is always 1, so it is omitted."""
        names = set(self._list_columns("left", "right"))
        if model.settings.value == "binary" and not model.stats.has_words:
            names.discard("value")
        return sorted(names)


def translate_pairs_query(
    db: Database, supported_pairs: Template, source: str, roles: dict[str, Column]
) -> Aggregation:
    """Translate a query on the macro `supported_pairs` into its similarity and support, with `query_id` as the row."""
    aggregation = parse_aggregation(db, render_sql(supported_pairs), source, roles)
    if not aggregation.is_grouped:
        raise UnsupportedQueryError("it has no GROUP BY")
    if aggregation.outputs[0] == Column("col", ID):
        aggregation = aggregation.map_expressions(transpose_expression)
    outputs_both_ids = aggregation.outputs[:2] == (Column("row", ID), Column("col", ID))
    aggregation = replace(aggregation, outputs=aggregation.outputs[2:])
    computes_with_ids = any(column.name == ID for column in aggregation.find_columns())
    if not outputs_both_ids or computes_with_ids:
        raise UnsupportedQueryError("its item_id and neighbor_id are not those of co_ratings")
    return aggregation


def get_max_pair_count(model: Model) -> int:
    """Return an upper bound on the rows of `similarity_input`."""
    return model.stats.feature_pair_count or model.stats.event_count


def suggest_plain_model(model: Model) -> Message:
    """Return the last remedy of a memory limit error. It is empty for a model that is plain already."""
    if not model.stats.is_fitted:
        return Message("")
    return Message(t", or build a plain model with {Option('similarity', 'balanced')}")


def format_input_cte(model: Model) -> Template:
    """Return a WITH clause that defines INPUT_CTE, for the macros that take the name of their input."""
    return t"WITH {INPUT_CTE} AS NOT MATERIALIZED (FROM {model.schema}.similarity_input())"


def fetch_tie_order(db: Database, model: Model) -> NDArray[Any]:
    """Return each member's 0-based rank in the order that breaks ties, indexed by its key."""
    query = t"SELECT tie_rank - 1 AS tie_index FROM {model.schema}.members() ORDER BY member_key"
    return db.fetch_arrays(query)["tie_index"]


def _fetch_pairs(db: Database, model: Model, dtypes: dict[str, Any]) -> dict[str, NDArray[Any]]:
    """Fetch the columns of `similarity_input` that `dtypes` names, in partitions that fit the memory limit."""
    max_row_count = get_max_pair_count(model)
    columns = join_sql(", ", (t"{name:id}::{SQL_TYPES[dtype]:sql} AS {name:id}" for name, dtype in dtypes.items()))
    # The event counts are by real user, whom `similarity_input` puts in `item_key` under `by="user"`.
    key_column = "user_key" if model.settings.by == "item" else "item_key"
    queries = [
        t"SELECT {columns} FROM (FROM {model.schema}.similarity_input() WHERE {condition})"
        for condition in partition_by_key(db, features.format_event_counts(model), max_row_count, key_column)
    ]
    if len(queries) == 1:  # A single partition needs no copy.
        return {name: np.asarray(array) for name, array in db.fetch_arrays(queries[0], max_row_count).items()}

    arrays = {name: np.empty(max_row_count, dtype) for name, dtype in dtypes.items()}
    row_count = 0
    for query in queries:
        partition = db.fetch_arrays(query, max_row_count)
        start = row_count
        row_count += len(partition["item_key"])
        for name, array in partition.items():
            arrays[name][start:row_count] = array
    return {name: array[:row_count] for name, array in arrays.items()}


def _fetch_stats(db: Database, model: Model, side: str, key_count: int, names: list[str]) -> dict[str, NDArray[Any]]:
    """Fetch the statistics `names` of `side`, item or user, as arrays indexed by key. Each source takes one query."""
    names_by_source = defaultdict(list)
    for name in names:
        names_by_source[render_sql(_format_stats_source(model, side, name))].append(name)
    arrays = {name: np.zeros(key_count) for name in names}
    for source, source_names in names_by_source.items():
        select_list = join_sql(", ", [t"{side:sql}_key AS stats_key", *source_names])
        columns = db.fetch_arrays(t"{format_input_cte(model)} SELECT {select_list} FROM {source}")
        for name in source_names:
            arrays[name][columns["stats_key"]] = columns[name]
    return arrays


def _format_stats_source(model: Model, side: str, name: str) -> Template:
    """Return the relation that has the statistic `name` for each key of `side`."""
    if name == "bias":
        return t"(SELECT member_key AS {side:sql}_key, bias FROM {model.schema}.side_biases() WHERE side = {side})"
    if name == "idf_norm":
        return t"{model.schema}.idf_norms({INPUT_CTE:literal})"
    if side == "item":
        return t"cf_work.item_stats({INPUT_CTE:literal})"
    return t"cf_work.user_stats({INPUT_CTE:literal})"


def _fetch_totals(db: Database, model: Model, names: list[str]) -> dict[str, NDArray[Any]]:
    if not names:
        return {}
    return db.fetch_arrays(
        t"{format_input_cte(model)} SELECT {join_sql(', ', names)} FROM {model.schema}.totals({INPUT_CTE:literal})"
    )

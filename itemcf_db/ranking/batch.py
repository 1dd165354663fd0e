"""Recommendation lists for many users, computed in batches by the index or by SQL."""

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from itemcf_db.catalog.records import Model
from itemcf_db.database.executor import Database
from itemcf_db.database.quoting import Sql, join_sql, render_sql
from itemcf_db.engine.executors import create_executor
from itemcf_db.options.execution import RunOptions
from itemcf_db.options.rules import ListRules
from itemcf_db.ranking.batching import IndexProvider, UserBatch, iterate_batches, run_in_blocks
from itemcf_db.ranking.index_factory import create_index
from itemcf_db.ranking.pair_scorer import PairScorer, Rows
from itemcf_db.ranking.requested_users import list_integer_id_columns
from itemcf_db.ranking.rows import ORIGINS
from itemcf_db.ranking.validation import format_allowed_items, require_capabilities
lazy from itemcf_db.ranking.list_job import ListColumns, ListJob
lazy from itemcf_db.ranking.model_index import ModelIndex

type Entity = Literal["user", "item"]


@dataclass
class BatchRecommender:
    """Computes a list of `list_length` items for each user of a table from `requested_users.py`."""

    db: Database
    model: Model
    list_length: int
    rules: ListRules
    run: RunOptions
    get_index: IndexProvider = create_index
    why: bool = False
    include_seen: bool = False  # Ignore the histories, so that a model without neighbors lists seen hot items too.

    def iterate_lists(self, users_table: Sql) -> Iterator[Rows]:
        """Yield the lists of one batch of users at a time, ordered by user and rank. There is at least one batch.

        The columns are those of `ListColumns`. With `why`, `source_key` is the source of the largest contribution.
        """
        require_capabilities(self.db, self.model, "lists")
        rules = self.rules
        item_count = self.model.stats.item_count
        depth = min(rules.offset + self.list_length, item_count)
        has_diversity_rule = bool(rules.max_per or rules.category_penalty)
        batches = iterate_batches(
            self.db,
            self.model,
            users_table,
            self.run,
            self.get_index,
            output_counts=depth,
            candidate_counts=item_count if has_diversity_rule else depth,
            needs_reranking=has_diversity_rule or bool(rules.repeats or rules.new),
            with_history=not self.include_seen,
        )
        rank_batch: Callable[[UserBatch], Rows] | None = None
        for index, batch in batches:
            if rank_batch is None:
                rank_batch = self._create_index_ranker(index) if index else self._rank_with_sql
            lists = rank_batch(batch)
            if rules.offset:
                is_after_offset = lists["rank"] > rules.offset
                lists = {name: column[is_after_offset] for name, column in lists.items()}
            yield lists

    def iterate_lists_with_ids(self, users_table: Sql, integer_columns: list[str]) -> Generator[Rows]:
        """Add `user_id` and `item_id` to each batch. An array lookup is far faster than a SQL join and a sort."""
        user_ids = self.fetch_ids_by_key("user", users_table, integer_columns)
        item_ids = self.fetch_ids_by_key("item", users_table, integer_columns)
        for lists in self.iterate_lists(users_table):
            yield lists | {"user_id": user_ids.take(lists["user_key"]), "item_id": item_ids.take(lists["item_key"])}

    def store_lists(self, users_table: Sql) -> Sql:
        """Store the lists with text ids in a temporary table, and return that table."""
        batch_table = Sql("list_batch")
        query = self.build_output_query(batch_table, integer_columns=[])
        table = None
        for lists in self.iterate_lists_with_ids(users_table, integer_columns=[]):
            with self.db.register_table(batch_table, lists):
                if table is None:
                    table = self.db.create_temp_table("lists", query)
                else:
                    self.db.execute(t"INSERT INTO {table} {query}")
        assert table
        return table

    def find_integer_columns(self, users_table: Sql | None) -> list[str]:
        """Return the id columns that are integers in every possible row. An item without events may have any id.

        `users_table` is None for an export of the neighbors.
        """
        model = self.model
        columns = list_integer_id_columns(self.db, model, users_table)
        if "item_id" not in columns or not model.stats.eventless_item_count or model.settings.by == "user":
            return columns
        with_text_neighbors = bool(self.rules.new) or (model.stats.has_text and users_table is None)
        if self._has_listable_text_id(with_text_neighbors):
            return ["user_id"] if "user_id" in columns else []
        return columns

    def _has_listable_text_id(self, with_text_neighbors: bool) -> bool:
        """Whether an item without events has a non-integer id, and is in a neighbor table that the job reads."""
        schema = self.model.schema
        integer_check = t"SELECT cf_work.are_plain_integers(item_id) FROM {schema}.item_keys WHERE events = 0"
        if self.db.fetch_value(integer_check):  # This usual case needs no scan of the neighbor tables.
            return False
        return not self.db.fetch_value(
            t"{integer_check} AND item_key IN (FROM {schema}.neighbor_table_items({with_text_neighbors}))"
        )

    def fetch_ids_by_key(self, entity: Entity, users_table: Sql, integer_columns: list[str]) -> NDArray[Any]:
        """Return the ids of the requested users or of the items, indexed by key.

        They are integers if their column is in `integer_columns`, and text otherwise.
        """
        table = t"{users_table}" if entity == "user" else t"{self.model.schema}.item_keys"
        key_column = f"{entity}_key"
        id_column = f"{entity}_id"
        is_integer = id_column in integer_columns
        id_expression = t"coalesce(try_cast({id_column:id} AS BIGINT), 0)" if is_integer else t"{id_column:id}"
        keys, ids = self.db.fetch_arrays(t"SELECT {key_column:id}, {id_expression} FROM {table}").values()
        ids_by_key = np.full(keys.max(initial=0) + 1, 0 if is_integer else "", ids.dtype)
        ids_by_key[keys] = ids
        return ids_by_key

    def build_output_query(self, batch_table: Sql, integer_columns: list[str]) -> Sql:
        """Return a query of the public columns of `batch_table`, which holds a batch with ids."""
        columns = [
            format_id_cast("user_id", "user_id" in integer_columns),
            "rank",
            format_id_cast("item_id", "item_id" in integer_columns),
            "score",
            "origin",
        ]
        if self.why:
            columns.append("why")
        source = self.build_reasons_query(batch_table) if self.why else _build_origin_names_query(batch_table)
        return render_sql(t"SELECT {join_sql(', ', columns)} FROM ({source})")

    def build_reasons_query(self, batch_table: Sql) -> Sql:
        """Return a query of the rows of `batch_table`, in their order, with the column `why`."""
        return render_sql(t"""
            WITH batch_lists AS ({_build_origin_names_query(batch_table)})
            FROM {self.model.schema}.with_reasons('batch_lists', {self.rules.boost}, {self.rules.popularity_scale})
            ORDER BY user_key, rank
        """)

    def _rank_with_sql(self, batch: UserBatch) -> Rows:
        rules = self.rules
        schema = self.model.schema
        source = t"batch_lists"
        source_key_column = t""
        if self.why:
            source = t"{schema}.top_contributions('batch', 'batch_histories', 'batch_lists')"
            source_key_column = t", coalesce(source_key, -1) AS source_key, has_session NOT NULL AS has_session"
        return self.db.fetch_arrays(t"""
            {batch.scope},
            batch_allowed_items AS (FROM {format_allowed_items(self.model, rules)}),
            batch_lists AS (
                FROM {schema}.recommendation_lists(
                    'batch', 'batch_histories', 'batch_allowed_items', {rules.offset + self.list_length},
                    {rules.max_per}, {rules.category_penalty}, {rules.repeats},
                    cold_start_quota := {rules.new}, page_length := {self.list_length}
                )
            )
            SELECT
                user_key, rank::INTEGER AS rank, item_key, score::FLOAT AS score,
                (list_position({ORIGINS}, origin) - 1)::TINYINT AS origin
                {source_key_column}
            FROM {source}
            ORDER BY user_key, rank
        """)

    def _create_index_ranker(self, index: ModelIndex) -> Callable[[UserBatch], Rows]:
        """Prepare what all batches share, and return the function that ranks one batch with `index`."""
        db = self.db
        rules = self.rules
        rule_arrays = index.fetch_rule_arrays(db, rules)
        executor = create_executor(db, self.run)
        pair_scorer = PairScorer(db, index, self.run) if self.why else None
        if rules.new:
            index.prepare_cold_start(db)
        kernel = index.get_kernel(rules.new, self.list_length)
        depth = rules.offset + self.list_length

        def rank_batch(batch: UserBatch) -> Rows:
            histories = index.fetch_histories(db, batch.scope, batch.user_keys, bool(rules.repeats))
            job = ListJob(kernel, rule_arrays, histories, depth, rules.repeats, batch.user_keys, index.item_keys)
            lists = ListColumns(*run_in_blocks(executor, job, histories, self.model))._asdict()
            if pair_scorer:
                lists |= pair_scorer.find_top_sources(histories, batch.user_keys, lists)
            return lists

        return rank_batch


def format_id_cast(column: str, is_integer: bool) -> Sql:
    """Return the SELECT item that casts the id `column` to BIGINT or to TEXT."""
    column_type = t"BIGINT" if is_integer else t"TEXT"
    return render_sql(t"{column:id}::{column_type} AS {column:id}")


def _build_origin_names_query(batch_table: Sql) -> Sql:
    """Return a query of `batch_table` in which each origin code is replaced by its name."""
    return render_sql(t"SELECT * REPLACE ({ORIGINS}[origin + 1] AS origin) FROM {batch_table}")

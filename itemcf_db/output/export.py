"""Exports recommendations, neighbors or a contest submission to a file, a database table or standard output."""

import glob
import os
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from itemcf_db.database.limits import apply_limits
from itemcf_db.database.quoting import Sql, join_sql, render_sql
from itemcf_db.errors import ItemCFError, OptionError
from itemcf_db.messages import Command, Option
from itemcf_db.options.base import parse_option
from itemcf_db.options.execution import Resources
from itemcf_db.options.parsers import parse_text
from itemcf_db.options.rules import MAX_N, ListRules
from itemcf_db.output.external_tables import write_table
from itemcf_db.output.files import STANDARD_OUTPUT, write_query, write_standard_output
from itemcf_db.ranking.batch import BatchRecommender
from itemcf_db.ranking.requested_users import load_requested_users
from itemcf_db.ranking.rows import OutputQuery
from itemcf_db.ranking.validation import format_allowed_items, split_source_condition

DEFAULT_LENGTHS = frozendict(recommendations=10, submission=5, neighbors=MAX_N * 10)


def export_rows(
    recommender: BatchRecommender,
    kind: str,
    target: str | os.PathLike[str],
    table: str | None,
    users: Any,
    escape_ids: bool,
) -> int:
    """Write the export `kind`, which is a key of DEFAULT_LENGTHS, to `target` or its `table`. Return the row count."""
    if recommender.why and kind != "recommendations":
        raise OptionError(t"{Option('why')} applies only to {Command('export', 'recommendations')}; got {kind!r}.")

    def write_file(path: str | os.PathLike[str]) -> int:
        return _export_file(recommender, kind, path, users, escape_ids)

    if table is not None:
        return write_table(recommender.db, write_file, target, parse_option("table", parse_text, table))
    return write_standard_output(write_file) if target == STANDARD_OUTPUT else write_file(target)


def _export_file(
    recommender: BatchRecommender, kind: str, path: str | os.PathLike[str], users: Any, escape_ids: bool
) -> int:
    with ExitStack() as cleanup:

        def build_query(scratch_directory: Path) -> OutputQuery:
            if kind == "neighbors":
                return _build_neighbors_query(recommender, users)
            if kind == "submission":
                _validate_submission_rules(recommender.rules)
            users_table = load_requested_users(recommender.db, recommender.model, users)
            lists = _build_lists_query(recommender, users_table, scratch_directory, cleanup)
            return _build_submission_query(recommender, users_table, lists) if kind == "submission" else lists

        return write_query(recommender.db, build_query, path, users, escape_ids)


def _build_neighbors_query(recommender: BatchRecommender, users: Any) -> OutputQuery:
    model = recommender.model
    rules = recommender.rules
    is_item_based = model.settings.by == "item"
    has_rules = rules != ListRules()
    if users is not None or rules.repeats or rules.popularity_scale != 1 or (has_rules and not is_item_based):
        raise OptionError(
            t"{Command('export', 'neighbors')} does not accept {Option('users')} or {Option('repeats')} or "
            t"{Option('popularity_scale')}, and list rules apply only between items."
        )
    list_length = recommender.list_length
    if model.stats.has_text:
        list_length = min(list_length, model.settings.k or 0)
    last_rank = rules.offset + list_length

    has_removed_items = is_item_based and recommender.db.has_rows("FROM cf_work.removed_items()")
    if has_rules or model.stats.has_text or has_removed_items:
        item_rules, pair_condition = split_source_condition(recommender.db, rules)
        query = t"""
            WITH export_neighbors AS (FROM {model.schema}.ranked_neighbors('item')),
            export_text_neighbors AS (FROM {model.schema}.ranked_text_neighbors()),
            export_allowed_items AS (FROM {format_allowed_items(model, item_rules)})
            FROM {model.schema}.neighbor_lists(
                'export_neighbors', 'export_text_neighbors', 'export_allowed_items',
                {last_rank}, {rules.max_per}, {rules.category_penalty}, {rules.new}, {list_length}, {pair_condition}
            )
            WHERE rank > {rules.offset}
        """
    else:
        view = t"neighbors" if is_item_based else t"user_neighbors"
        query = t"FROM {model.public_schema}.{view} WHERE rank <= {last_rank}"
    id_column = t"item_id" if is_item_based else t"user_id"
    return OutputQuery(
        render_sql(t"FROM ({query}) ORDER BY try_cast({id_column} AS BIGINT), {id_column}, rank"),
        recommender.find_integer_columns(users_table=None),
    )


def _build_lists_query(
    recommender: BatchRecommender, users_table: Sql, scratch_directory: Path, cleanup: ExitStack
) -> OutputQuery:
    """Compute all lists, and return a query of them that is valid until `cleanup` closes.

    Every batch but the last is spilled to a Parquet file in `scratch_directory`, so that memory stays bounded.
    """
    db = recommender.db
    integer_columns = recommender.find_integer_columns(users_table)
    batch_table = Sql("export_batch")
    batch_query = recommender.build_output_query(batch_table, integer_columns)
    batches = cleanup.enter_context(closing(recommender.iterate_lists_with_ids(users_table, integer_columns)))

    pending_batch = next(batches)
    spilled_count = 0
    for batch in batches:
        spilled_count += 1
        spill_path = scratch_directory / f"part-{spilled_count:09}"
        with db.register_table(batch_table, pending_batch):
            db.execute(t"COPY ({batch_query}) TO {spill_path} (FORMAT parquet)")
        pending_batch = batch
    cleanup.enter_context(db.register_table(batch_table, pending_batch))
    if not spilled_count:
        return OutputQuery(batch_query, integer_columns)

    # With more threads, DuckDB reads ahead of its writer, and would hold most of the rows in memory again.
    cleanup.enter_context(apply_limits(db, Resources(threads=1)))
    spill_pattern = f"{glob.escape(str(scratch_directory))}/part-*"
    query = t"FROM read_parquet({spill_pattern}, hive_partitioning = false) UNION ALL {batch_query}"
    return OutputQuery(render_sql(query), integer_columns)


def _validate_submission_rules(rules: ListRules) -> None:
    if rules.repeats or rules.offset:
        raise OptionError(
            t"A submission contains the top unseen items, "
            t"so it does not accept {Option('repeats')} or {Option('offset')}."
        )


def _build_submission_query(recommender: BatchRecommender, users_table: Sql, lists: OutputQuery) -> OutputQuery:
    """Pivot `lists` to one row per user, with the columns article_1 to article_n."""
    lists_table = recommender.db.create_temp_table(
        "submission_lists", t"SELECT * REPLACE (user_id::TEXT AS user_id) FROM ({lists.sql})"
    )
    _require_full_lists(recommender, users_table, lists_table)
    article_columns = [f"article_{rank}" for rank in range(1, recommender.list_length + 1)]
    articles = join_sql(", ", (t"item_ids[{rank}] AS {column:id}" for rank, column in enumerate(article_columns, 1)))
    query = t"""
        SELECT user_id, {articles}
        FROM (SELECT user_id, list(item_id ORDER BY rank) AS item_ids FROM {lists_table} GROUP BY user_id)
        ORDER BY try_cast(user_id AS BIGINT), user_id
    """
    integer_columns = list(lists.integer_columns)
    if "item_id" in integer_columns:
        integer_columns += article_columns
    return OutputQuery(render_sql(query), integer_columns)


def _require_full_lists(recommender: BatchRecommender, users_table: Sql, lists_table: Sql) -> None:
    """Raise an error if a requested user has fewer than `recommender.list_length` rows in `lists_table`."""
    list_length = recommender.list_length
    user_id = recommender.db.fetch_value(t"""
        SELECT user_id FROM {users_table}
        ANTI JOIN (FROM {lists_table} WHERE rank = {list_length}) USING (user_id)
        LIMIT 1
    """)
    if user_id is None:
        return
    if recommender.model.settings.backfill:
        remedy = t"Lower {Option('n')}, or relax the list rules."
    else:
        remedy = t"Build with {Option('backfill', True)}."
    raise ItemCFError(
        t"A submission requires exactly {list_length} items per user, but user {user_id!r} has fewer candidates. "
        t"{remedy}"
    )

"""Predicts the ratings of many (user, item) pairs."""

from itemcf_db.catalog.records import Model
from itemcf_db.database.executor import Database
from itemcf_db.database.limits import reserve_memory, should_compile
from itemcf_db.database.quoting import Sql, render_sql
from itemcf_db.engine.executors import create_executor
from itemcf_db.options.execution import RunOptions
from itemcf_db.progress import progress_step
from itemcf_db.ranking.index_factory import BYTES_PER_FETCHED_EDGE
from itemcf_db.ranking.requested_users import store_requested_users
lazy from itemcf_db.engine.join_job import JoinEntries
lazy from itemcf_db.engine.shared_keys import select_top_shared_keys
lazy from itemcf_db.training.similarity.co_ratings import fetch_tie_order

BYTES_PER_FETCHED_RATING = 40


def store_predictions(db: Database, model: Model, pairs_table: Sql, run: RunOptions) -> Sql:
    """Return a temporary table with the rows of `pairs_table` in order, each with a `prediction`."""
    schema = model.schema
    with progress_step("Predicting"):
        users_table = store_requested_users(db, model, pairs_table)
        keyed_pairs = db.create_temp_table(
            "pairs_to_predict", t"FROM {schema}.pairs_to_predict({users_table:literal}, {pairs_table:literal})"
        )
        contributions = _store_contributions(db, model, users_table, keyed_pairs, run)
        predictions = db.create_temp_table(
            "predictions",
            t"""
            WITH numbered_input AS (SELECT *, rowid AS input_position FROM {pairs_table})
            SELECT * EXCLUDE (input_position)
            FROM {schema}.predictions({users_table:literal}, 'numbered_input', {contributions:literal})
            ORDER BY input_position
            """,
        )
        db.drop_temp_tables(contributions)
    return predictions


def _store_contributions(db: Database, model: Model, users_table: Sql, keyed_pairs: Sql, run: RunOptions) -> Sql:
    """Return a temporary table with the rows of the macro rating_contributions, computed by SQL or by the kernel."""
    contributions = db.create_temp_table(
        "rating_contributions",
        """
        SELECT NULL::INT AS user_key, NULL::INT AS item_key, NULL::FLOAT AS similarity, NULL::DOUBLE AS residual
        LIMIT 0
        """,
    )
    history_scope = render_sql(t"WITH user_histories AS (FROM {model.schema}.histories({users_table:literal}))")
    # An item-based model joins each pair with the user's ratings, and a user-based model with the item's.
    join = t"user_keys USING (user_key)" if model.settings.by == "item" else t"item_keys USING (item_key)"
    joined_row_count = db.fetch_value(t"SELECT sum(events) FROM {keyed_pairs} JOIN {model.schema}.{join}")
    if joined_row_count and should_compile(run, joined_row_count):
        _insert_kernel_contributions(db, model, history_scope, keyed_pairs, contributions, run)
    else:
        db.execute(t"""
            INSERT INTO {contributions} {history_scope}
            FROM {model.schema}.rating_contributions({keyed_pairs:literal}, 'user_histories')
        """)
    return contributions


def _insert_kernel_contributions(
    db: Database, model: Model, history_scope: Sql, keyed_pairs: Sql, contributions: Sql, run: RunOptions
) -> None:
    """Select each pair's rated neighbors with the kernel. The prediction formula stays in SQL."""
    schema = model.schema
    edge_count = db.fetch_value(t"SELECT count(*) FROM {schema}.top_neighbors")
    required_bytes = edge_count * BYTES_PER_FETCHED_EDGE + model.stats.event_count * BYTES_PER_FETCHED_RATING
    with reserve_memory(db, required_bytes, "Predicting"):
        tie_ranks = fetch_tie_order(db, model)
        pairs = db.fetch_arrays(t"FROM {keyed_pairs}")
        edges = db.fetch_arrays(t"FROM {schema}.rating_edges()")
        ratings = db.fetch_arrays(t"""
            {history_scope} FROM {schema}.known_ratings('user_histories') WHERE source_key >= 0 AND profile_key >= 0
        """)
        # Under the other neighborhoods, the build has already truncated the edges to k.
        max_neighbors = model.settings.k if model.settings.neighborhood == "rated" else None

        for pair_indices, similarities, residuals in select_top_shared_keys(
            pairs["target_key"],
            pairs["profile_key"],
            JoinEntries(edges["target_key"], tie_ranks.take(edges.pop("source_key"))),
            edges["similarity"],
            JoinEntries(ratings["profile_key"], tie_ranks.take(ratings["source_key"])),
            ratings["residual"],
            max_neighbors or len(tie_ranks),
            create_executor(db, run).threads,
        ):
            columns = {
                "user_key": pairs["user_key"].take(pair_indices),
                "item_key": pairs["item_key"].take(pair_indices),
                "similarity": similarities,
                "residual": residuals,
            }
            with db.register_table("kernel_contributions", columns):
                db.execute(t"INSERT INTO {contributions} FROM kernel_contributions")

"""Scores of (user, item) pairs and the audience of an item, computed in batches by the index or by SQL."""

from typing import Any

lazy import pandas as pd

from itemcf_db.catalog.records import Model
from itemcf_db.database.executor import Database
from itemcf_db.database.quoting import Sql, join_sql, render_sql
from itemcf_db.errors import OptionError
from itemcf_db.loading.loader import stage_sources
from itemcf_db.messages import ID, Option
from itemcf_db.options.base import parse_option
from itemcf_db.options.execution import RunOptions
from itemcf_db.options.loading import LoadOptions
from itemcf_db.options.parsers import make_int_parser, parse_id
from itemcf_db.progress import log, progress_step
from itemcf_db.ranking import sql_backend
from itemcf_db.ranking.batching import IndexProvider, iterate_batches
from itemcf_db.ranking.pair_scorer import PairScorer
from itemcf_db.ranking.requested_users import list_integer_id_columns, store_requested_users, warn_about_unknown_users
from itemcf_db.ranking.rows import OutputQuery
from itemcf_db.ranking.validation import require_capabilities

SIGNALS_MEMORY_FACTOR = 3  # A result row with its signals takes this many times the memory of one without.


def score_pairs(
    db: Database, model: Model, pairs: Any, with_signals: bool, run: RunOptions, get_index: IndexProvider
) -> OutputQuery:
    """Score `pairs`, which is a file, a frame or a list of tuples. Return a query of the scores in input order."""
    columns = sql_backend.build_score_columns(db, model, with_signals)
    staged_pairs = stage_sources(db, "pairs", _convert_pairs_to_source(pairs), LoadOptions()).table
    users_table = store_requested_users(db, model, staged_pairs)
    warn_about_unknown_users(db, model, users_table, "so they get the scores of the hot items")
    keyed_pairs = db.create_temp_table(
        "keyed_pairs",
        t"""
        SELECT pairs.rowid AS pair_id, user_key, item_key
        FROM {staged_pairs} AS pairs JOIN {users_table} USING (user_id) JOIN {model.schema}.item_keys USING (item_id)
        """,
    )
    scores = _store_scores(db, model, users_table, keyed_pairs, run, get_index, with_signals=with_signals)
    if unscored_count := db.fetch_value(t"SELECT (SELECT count(*) FROM {staged_pairs}) - count(score) FROM {scores}"):
        log.warning(
            "%s of the pairs have no score: the item is unknown, or no signal contributes to it.", f"{unscored_count:,}"
        )
    query = render_sql(t"""
        SELECT {columns} FROM {staged_pairs} AS pairs LEFT JOIN {scores} ON pair_id = pairs.rowid ORDER BY pairs.rowid
    """)
    return OutputQuery(query, _list_integer_pair_columns(db, model, staged_pairs, users_table))


def _list_integer_pair_columns(db: Database, model: Model, staged_pairs: Sql, users_table: Sql) -> list[str]:
    """Return the id columns that hold only integers, both in `model` and in `staged_pairs`."""
    pair_columns = ["user_id"]  # `list_integer_id_columns` checks the user ids of the pairs.
    if db.fetch_value(t"SELECT cf_work.are_plain_integers(item_id) FROM {staged_pairs}"):
        pair_columns.append("item_id")
    return [column for column in list_integer_id_columns(db, model, users_table) if column in pair_columns]


def score_audience(
    db: Database, model: Model, item: Any, n: Any, repeats: Any, run: RunOptions, get_index: IndexProvider
) -> OutputQuery:
    """Score `item` for all users, and return a query with the same rows as the macro `audience`."""
    if item is None:
        raise OptionError(t"Specify {Option('item', ID)}.")
    item_id = parse_option("item", parse_id, item)
    audience_size = parse_option("n", make_int_parser(1), n)
    repeat_quota = parse_option("repeats", make_int_parser(0), repeats)
    require_capabilities(db, model, "lists")

    schema = model.schema
    event_count = db.fetch_value(t"SELECT events FROM {schema}.item_keys WHERE item_id = {item_id}")
    if event_count is None:
        log.warning(sql_backend.UNKNOWN_ITEM_WARNING, item_id, "so its audience is empty")
    elif event_count == 0:
        log.warning(sql_backend.UNKNOWN_ITEM_WARNING, item_id, "so its audience is the most active users")

    users_table = store_requested_users(db, model)
    with progress_step("Selecting candidate users"):
        candidates = db.create_temp_table(
            "candidate_users",
            t"SELECT user_key AS pair_id, * FROM {schema}.audience_candidates({users_table:literal}, {item_id})",
        )
    scores = _store_scores(db, model, users_table, candidates, run, get_index, with_signals=False)
    query = render_sql(t"""
        WITH scored_candidate_users AS (FROM {candidates} JOIN {scores} USING (pair_id))
        FROM {schema}.rank_audience({users_table:literal}, 'scored_candidate_users', {audience_size}, {repeat_quota})
    """)
    return OutputQuery(query, list_integer_id_columns(db, model, users_table))


def _store_scores(
    db: Database,
    model: Model,
    users_table: Sql,
    keyed_pairs: Sql,
    run: RunOptions,
    get_index: IndexProvider,
    *,
    with_signals: bool,
) -> Sql:
    """Return a temporary table with the `score` and the `signals` of each `pair_id` of `keyed_pairs`.

    `keyed_pairs` has the columns pair_id, user_key and item_key, and its users are in `users_table`.
    """
    scores = db.create_temp_table(
        "pair_scores",
        "SELECT NULL::BIGINT AS pair_id, NULL::FLOAT AS score, NULL::MAP(VARCHAR, DOUBLE) AS signals LIMIT 0",
    )
    pair_counts = db.fetch_arrays(t"""
        SELECT count(pair_id) AS pair_count FROM {users_table} LEFT JOIN {keyed_pairs} USING (user_key)
        GROUP BY user_key ORDER BY user_key
    """)["pair_count"]
    if not pair_counts.any():
        return scores

    # Either backend defines the relation batch_terms, from which SQL computes the final scores.
    signals_column = t"signals" if with_signals else t"NULL"
    select_scores = t"SELECT pair_id, score, {signals_column} FROM {model.schema}.scored_pairs('batch_terms')"
    output_counts = pair_counts * SIGNALS_MEMORY_FACTOR if with_signals else pair_counts
    scorer = None
    for index, batch in iterate_batches(
        db, model, users_table, run, get_index, output_counts=output_counts, candidate_counts=pair_counts
    ):
        pairs_scope = t"""
            {batch.scope},
            batch_pairs AS (SELECT pair_id, user_key, item_key FROM {keyed_pairs} SEMI JOIN batch USING (user_key))
        """
        if not index:
            terms_query = render_sql(
                t"FROM {model.schema}.pair_signal_terms('batch', 'batch_histories', 'batch_pairs')"
            )
            db.execute(t"INSERT INTO {scores} {pairs_scope}, batch_terms AS ({terms_query}) {select_scores}")
            continue
        scorer = scorer or PairScorer(db, index, run)
        pairs = db.fetch_arrays(t"{pairs_scope} FROM batch_pairs ORDER BY user_key")
        histories = index.fetch_histories(db, batch.scope, batch.user_keys, False)
        kernel_columns = scorer.score_pairs(histories, batch.user_keys, pairs, with_signals)
        kernel_table = Sql("kernel_pair_scores")
        terms_query = _build_term_map_query(kernel_table, scorer.signals if with_signals else [])
        with db.register_table(kernel_table, pairs | kernel_columns):
            db.execute(t"INSERT INTO {scores} WITH batch_terms AS ({terms_query}) {select_scores}")
    return scores


def _build_term_map_query(kernel_table: Sql, signal_names: list[str]) -> Sql:
    """Return a query of `kernel_table` that collects its columns term_0, term_1, ... in a map by signal name."""
    term_columns = join_sql(", ", (t"term_{position}" for position in range(len(signal_names))))
    return render_sql(
        t"SELECT *, map({signal_names}::VARCHAR[], [{term_columns}]::DOUBLE[]) AS neighbor_terms FROM {kernel_table}"
    )


def _convert_pairs_to_source(pairs: Any) -> Any:
    """Convert a list of (user, item) tuples to a frame, because the loader reads a list as several sources."""
    if not isinstance(pairs, list | tuple) or not all(isinstance(pair, list | tuple) for pair in pairs):
        return pairs
    return pd.DataFrame([parse_option("pairs", _parse_pair, pair) for pair in pairs], columns=["user_id", "item_id"])


def _parse_pair(pair: Any) -> tuple[str, str]:
    if len(pair) != 2:
        raise ValueError("expected each pair as (user, item)")
    user, item = pair
    return parse_id(user), parse_id(item)

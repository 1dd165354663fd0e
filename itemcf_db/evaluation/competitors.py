"""Runs the caller's own recommenders on a fold, and validates their lists."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

lazy import pandas as pd

from itemcf_db.database.executor import Database
from itemcf_db.database.quoting import Sql
from itemcf_db.errors import InputError, OptionError, QueryError
from itemcf_db.evaluation.backtest import Backtest, Lists
from itemcf_db.messages import Option
from itemcf_db.options.evaluation import SplitOptions
from itemcf_db.progress import log
from itemcf_db.ranking.validation import format_allowed_items

type Competitor = Callable[[pd.DataFrame, list[Any], int], pd.DataFrame]

LIST_COLUMNS = ("user_id", "rank", "item_id")


def validate_competitors(
    competitors: Mapping[str, Competitor], reserved_names: Collection[str], options: SplitOptions
) -> None:
    option = Option("competitors")
    if not isinstance(competitors, Mapping):
        raise OptionError(t"{option} must be a dict of names and functions; got a {type(competitors).__name__}.")
    for name, function in competitors.items():
        if not isinstance(name, str) or not name.strip() or not callable(function):
            raise OptionError(
                t"{option} must map each name to a function(train, user_ids, n); "
                t"got {name!r} and a {type(function).__name__}."
            )
        if name in reserved_names:
            raise OptionError(t"{option} cannot use the name {name!r}, which belongs to a model or a baseline.")
    if competitors and options.replay:
        raise OptionError(
            t"{option} cannot be combined with {Option('replay')}: "
            t"the history of each click contains the ground truth of the clicks before it."
        )


def store_competitor_lists(
    backtest: Backtest, name: str, function: Competitor, train: pd.DataFrame, baseline_lists: Lists
) -> Lists:
    """Call `function` for the users of `baseline_lists`, whose model must be the current one, and store its lists."""
    db = backtest.db
    options = backtest.options
    users_table = baseline_lists.requested_users
    user_ids = [user_id for (user_id,) in db.fetch_rows(t"SELECT user_id FROM {users_table} ORDER BY user_key")]
    if pd.api.types.is_integer_dtype(train["user_id"]):
        user_ids = list(map(int, user_ids))
    try:
        output = function(train.copy(), user_ids, options.list_length)
    except Exception as error:
        error.add_note(f"It was raised by the competitor {name!r}.")
        raise

    ranked_rows = _stage_output(db, name, output)
    _validate_rows(db, name, ranked_rows, users_table)
    query = t"""
        WITH cf_allowed_items AS (FROM {format_allowed_items(baseline_lists.model, options.rules):sql})
        FROM cf_work.competitor_lists(
            {ranked_rows:literal}, {users_table:literal}, 'cf_allowed_items', {options.list_length},
            {options.allow_repeats}
        )
    """
    lists_table = db.create_temp_table("backtest_competitor_lists", query)
    _warn_about_short_lists(backtest, name, lists_table)
    return baseline_lists._replace(table=lists_table)


def _stage_output(db: Database, name: str, output: object) -> Sql:
    """Store the LIST_COLUMNS of `output`, with text ids. A rank that is not a number becomes NULL."""
    expectation = f"The competitor {name!r} must return a pandas DataFrame with the columns {', '.join(LIST_COLUMNS)}"
    if not isinstance(output, pd.DataFrame):
        raise InputError(f"{expectation}; got a {type(output).__name__}.")
    column_names = list(output.columns)
    if any(column_names.count(column) != 1 for column in LIST_COLUMNS):
        raise InputError(f"{expectation}; got the columns {column_names}.")
    try:
        with db.register_table("competitor_output", output[list(LIST_COLUMNS)]):
            return db.create_temp_table(
                "competitor_rows",
                """
                SELECT cf_work.as_id(user_id) AS user_id, try_cast(rank::VARCHAR AS DOUBLE) AS rank,
                    cf_work.as_id(item_id) AS item_id
                FROM competitor_output
                """,
            )
    except QueryError as error:
        raise InputError(t"Cannot read the lists of the competitor {name!r}: {error}") from error


def _validate_rows(db: Database, name: str, ranked_rows: Sql, users_table: Sql) -> None:
    known_items = t"SELECT item_id FROM clicks UNION SELECT item_id FROM ratings UNION SELECT item_id FROM items"
    invalid_rows_by_cause = {
        "a missing id": t"WHERE user_id IS NULL OR item_id IS NULL",
        "a rank that is not a finite number": t"WHERE NOT coalesce(isfinite(rank), false)",
        "a user who is not in user_ids": t"ANTI JOIN {users_table} USING (user_id)",
        "an item that is in neither train nor the catalog": t"ANTI JOIN ({known_items}) USING (item_id)",
        "an item twice for one user": t"QUALIFY count(*) OVER (PARTITION BY user_id, item_id) > 1",
        "a rank twice for one user": t"QUALIFY count(*) OVER (PARTITION BY user_id, rank) > 1",
    }
    for cause, clause in invalid_rows_by_cause.items():
        for user_id, rank, item_id in db.fetch_rows(t"FROM {ranked_rows} {clause} ORDER BY ALL LIMIT 1"):
            rank_text = "None" if rank is None else f"{rank:g}"
            raise InputError(
                f"The competitor {name!r} returned {cause}: user_id {user_id!r}, rank {rank_text}, item_id {item_id!r}."
            )


def _warn_about_short_lists(backtest: Backtest, name: str, lists_table: Sql) -> None:
    list_length = backtest.options.list_length
    ((short_list_count, list_count),) = backtest.db.fetch_rows(t"""
        SELECT count(*) - count(rank), count(*)
        FROM {backtest.holdout.tested_users} LEFT JOIN (FROM {lists_table} WHERE rank = {list_length}) USING (user_id)
    """)
    if short_list_count:
        log.warning(
            "%s of the %s tested lists of the competitor %r have fewer than %d items that the model could list. "
            "Empty positions count as misses, so return more items, and include the users who are not in train.",
            f"{short_list_count:,}",
            f"{list_count:,}",
            name,
            list_length,
        )

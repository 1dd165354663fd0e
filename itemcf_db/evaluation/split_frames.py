"""The training set and the holdout set of a fold as DataFrames, for `split_events` and for competitors."""

from typing import NamedTuple

lazy import pandas as pd

from itemcf_db.database.quoting import Sql, Statement, join_sql
from itemcf_db.evaluation.backtest import Backtest

_VALUE_COLUMNS = Sql("rating, event, weight, happened_at AS timestamp, basket_id")


class SplitFrames(NamedTuple):
    """The events of one fold, in load order. An id column has the same type in both frames."""

    train: pd.DataFrame
    test: pd.DataFrame


def fetch_split_frames(backtest: Backtest) -> SplitFrames:
    db = backtest.db
    train_table = db.create_temp_table("split_train", _select_training_events(backtest))
    test_table = db.create_temp_table("split_test", _select_test_events(backtest))
    id_columns = []
    for column in map(Sql, ("user_id", "item_id")):
        ids = t"SELECT {column} FROM {train_table} UNION SELECT {column} FROM {test_table}"
        is_integer = db.fetch_value(t"SELECT cf_work.are_plain_integers({column}) FROM ({ids}) WHERE {column} NOT NULL")
        id_columns.append(t"{column}::BIGINT AS {column}" if is_integer else t"{column}")
    columns = t"{join_sql(', ', id_columns)}, {_VALUE_COLUMNS}"
    cart_column = t", is_cart" if backtest.options.split.split == "basket" else t""
    frames = SplitFrames(
        db.fetch_frame(t"SELECT {columns} {cart_column} FROM {train_table} ORDER BY is_cart, arrival"),
        db.fetch_frame(t"SELECT {columns}, is_relevant FROM {test_table} ORDER BY arrival"),
    )
    db.drop_temp_tables(train_table, test_table)
    return frames


def _select_training_events(backtest: Backtest) -> Statement:
    """The anonymous clicks are included only where baskets matter, since other models ignore them."""
    options = backtest.options
    is_basket_split = options.split.split == "basket"
    queries = [t"SELECT *, false AS is_cart FROM ({backtest.fold.training_events})"]
    if is_basket_split or options.shared_settings.together == "basket":
        queries.append(t"""
            SELECT item_id, event, coalesce(weight, 1) AS weight, clicked_at AS happened_at, basket_id, arrival,
                false AS is_cart
            FROM ({backtest.anonymous_clicks})
        """)
    if is_basket_split:
        queries.append(t"SELECT *, true AS is_cart FROM ({backtest.holdout.histories})")
    return join_sql(" UNION ALL BY NAME ", (t"({query})" for query in queries))


def _select_test_events(backtest: Backtest) -> Statement:
    holdout = backtest.holdout
    if backtest.options.split.split == "basket":
        hidden_events = t"{holdout.events} SEMI JOIN {holdout.ground_truth} USING (user_id, item_id)"
        return t"SELECT *, true AS is_relevant FROM {hidden_events}"
    relevant_pairs = t"SELECT (real_user_id, item_id) FROM {holdout.ground_truth}"
    return t"SELECT *, (user_id, item_id) IN ({relevant_pairs}) AS is_relevant FROM {holdout.events}"

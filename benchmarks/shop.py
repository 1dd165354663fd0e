"""E-commerce tasks: purchase and next-basket prediction, the health checks of `build`, and the cost of each command."""

import logging
import shlex
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from benchmarks.databases import (
    PLAIN_OPTIONS,
    copy_database,
    ensure_built_database,
    fetch_most_popular_item,
    load_public_events,
    reset_database,
)
from benchmarks.datasets import ONLINE_RETAIL, get_public_path
from benchmarks.features import INTERFACES, Operation
from benchmarks.formatting import format_duration, format_table
from benchmarks.quality import format_gain_interval, format_metrics
from benchmarks.timing import measure_cli_time, measure_median_time, measure_warm_time
from itemcf_db import Recommender
from itemcf_db.database.quoting import render_sql

CATEGORY_COUNT = 20
FAULT_INTERVAL_DAYS = 10


def run_purchases() -> str:
    rows = [
        _evaluate_target(
            "RetailRocket, 30% of the purchases hidden",
            get_public_path("retailrocket/events.csv"),
            target="transaction",
            train_share=0.7,
        ),
        _evaluate_target(
            "A generated funnel, the last three days in turn",
            _generate_funnel(),
            target="purchase",
            horizon="1d",
            folds=3,
        ),
    ]
    header = ["recall@10 / ndcg@10", "`--target`", "interest", "popular", "gain in ndcg, 95% interval"]
    return format_table(header, rows)


def _evaluate_target(label: str, source: Path | pd.DataFrame, **options: object) -> list[str]:
    with Recommender() as recommender:
        recommender.load_clicks(source)
        results = recommender.evaluate(**options).set_index("name")
    cells = [format_metrics(results.loc[name], ["recall", "ndcg"]) for name in ("model", "interest", "popular")]
    return [label, *cells, format_gain_interval(results.loc["model"])]


def _generate_funnel(
    view_count: int = 200_000, user_count: int = 10_000, item_count: int = 2_000, day_count: int = 90
) -> pd.DataFrame:
    """Return views, carts and purchases. 70% of the views are drawn from the user's preferred category.

    10% of the views lead to a cart. 50% of the carts and 2% of the other views lead to a purchase.
    """
    rng = np.random.default_rng(0)
    user_ids = rng.integers(user_count, size=view_count)
    is_preferred = rng.random(view_count) < 0.7
    categories = np.where(is_preferred, user_ids % CATEGORY_COUNT, rng.integers(CATEGORY_COUNT, size=view_count))
    ranks_in_category = (item_count // CATEGORY_COUNT * rng.random(view_count) ** 3).astype(int)
    item_ids = ranks_in_category * CATEGORY_COUNT + categories
    days = rng.random(view_count) * day_count
    views = pd.DataFrame({"user_id": user_ids, "item_id": item_ids, "day": days, "event": "view"})

    is_carted = rng.random(view_count) < 0.1
    is_purchased = rng.random(view_count) < np.where(is_carted, 0.5, 0.02)
    carts = views[is_carted].assign(event="cart", day=days[is_carted] + 0.001)
    purchase_days = days[is_purchased] + 0.002 + rng.exponential(2, is_purchased.sum())
    purchases = views[is_purchased].assign(event="purchase", day=purchase_days)

    events = pd.concat([views, carts, purchases])
    events = events[events["day"] < day_count]
    timestamps = pd.Timestamp("2024-01-01") + pd.to_timedelta(events["day"], "D")
    return events.drop(columns="day").assign(timestamp=timestamps)


def run_next_basket() -> str:
    options = {"horizon": "7d", "folds": 8, "metric": "precision", "cold": False}
    with load_public_events(ONLINE_RETAIL) as recommender:
        results = {quota: recommender.evaluate(**options, repeats=quota).set_index("name") for quota in (10, 5)}
    result_rows = {f"`--repeats {quota}`": result.loc["model"] for quota, result in results.items()}
    result_rows |= {baseline: results[10].loc[baseline] for baseline in ("repeat", "trending", "popular")}
    rows = [[label, f"{row['precision']:.4f}", f"{row['new_precision']:.4f}"] for label, row in result_rows.items()]
    return format_table(["list", "precision@10", "of that, from items new to the customer"], rows)


def run_nightly() -> str:
    """Load and build Online Retail day by day. Every FAULT_INTERVAL_DAYS, inject each fault into a database copy."""
    logging.getLogger("itemcf_db").setLevel(logging.ERROR)
    events = pd.read_csv(get_public_path(ONLINE_RETAIL), dtype=str)
    dates = pd.to_datetime(events["InvoiceDate"]).dt.date
    database = reset_database("nightly")
    alarms_by_scenario = defaultdict(list)
    for day_number, (date, day_events) in enumerate(events.groupby(dates), 1):
        if day_number % FAULT_INTERVAL_DAYS == 0:
            for scenario, faulty_events in _inject_faults(day_events, events[dates < date]).items():
                problems = _load_and_build(copy_database(database, "nightly-copy"), faulty_events)
                alarms_by_scenario[scenario].append(bool(problems))
        problems = _load_and_build(database, day_events)
        alarms_by_scenario["is as it really was"].append(bool(problems))
    rows = [[scenario, f"{sum(alarms)} of {len(alarms)}"] for scenario, alarms in alarms_by_scenario.items()]
    return format_table(["the day", "alarms"], rows)


def _inject_faults(day_events: pd.DataFrame, earlier_events: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return a corrupted copy of `day_events` for each scenario."""
    return {
        "has new item ids": day_events.assign(StockCode="SKU" + day_events["StockCode"]),
        "has new user ids": day_events.assign(CustomerID="C" + day_events["CustomerID"]),
        "is there twice": pd.concat([day_events, day_events]),
        "is cut to its first 5%": day_events.head(len(day_events) // 20),
        "has the known item ids, shuffled": _permute_known_ids(day_events, earlier_events, "StockCode"),
        "has the known user ids, shuffled": _permute_known_ids(day_events, earlier_events, "CustomerID"),
    }


def _permute_known_ids(day_events: pd.DataFrame, earlier_events: pd.DataFrame, column: str) -> pd.DataFrame:
    known_ids = np.array(sorted(earlier_events[column].dropna().unique()))
    permutation = dict(zip(known_ids, np.random.default_rng(0).permutation(known_ids), strict=True))
    permuted_ids = day_events[column].map(permutation).fillna(day_events[column])
    return day_events.assign(**{column: permuted_ids})


def _load_and_build(database: Path, events: pd.DataFrame) -> list[str]:
    """Return the problems that the health checks report."""
    with Recommender(database) as recommender:
        recommender.load_clicks(events)
        # With `check=False`, a collapsed model is reported as a problem instead of raising CheckError.
        return recommender.build(**PLAIN_OPTIONS, check=False).problems


def run_shop_commands(dataset_names: Sequence[str] = ("1M", "Globo", "20M")) -> str:
    cells_by_command = defaultdict(list)
    for dataset in dataset_names:
        database = ensure_built_database(dataset, "default")
        item_id = fetch_most_popular_item(database)
        for operation in _list_shop_operations(item_id):
            seconds = _measure_shop_operation(operation, database, item_id)
            cells_by_command[operation.command_line] += [format_duration(seconds[name]) for name in INTERFACES]
    header = ["command", *(f"{dataset}: {interface}" for dataset in dataset_names for interface in INTERFACES)]
    return format_table(header, [[f"`{command_line}`", *cells] for command_line, cells in cells_by_command.items()])


def _list_shop_operations(item_id: str) -> list[Operation]:
    """In a command line, ITEM is a placeholder for `item_id`."""
    return [
        Operation("recommend --user 42", lambda rec: rec.recommend(42), "FROM recommend(42)"),
        Operation(
            "recommend --user 42 --repeats 5",
            lambda rec: rec.recommend(42, repeats=5),
            "FROM recommend(42, repeats := 5)",
        ),
        Operation(
            "recommend --user 42 --boost 'stock > 5' 2",
            lambda rec: rec.recommend(42, boost={"stock > 5": 2}),
            "FROM recommend(42, boost := MAP {'stock > 5': 2})",
        ),
        Operation("recommend --user 42 --new 2", lambda rec: rec.recommend(42, new=2), "FROM recommend(42, new := 2)"),
        Operation(
            "explain --user 42 --item ITEM",
            lambda rec: rec.explain(42, item_id),
            render_sql(t"FROM explain_score(42, {int(item_id)})"),
        ),
        Operation(
            "audience --item ITEM", lambda rec: rec.audience(item_id), render_sql(t"FROM audience({int(item_id)})")
        ),
    ]


def _measure_shop_operation(operation: Operation, database: Path, item_id: str) -> dict[str, float]:
    """Return the seconds of `operation` by interface."""
    seconds = {}
    with Recommender(database, read_only=True, engine="compiled") as recommender:
        seconds["Python"] = measure_warm_time(partial(operation.call, recommender), 3)
    arguments = shlex.split(operation.command_line.replace("ITEM", item_id))
    seconds["CLI"] = measure_cli_time(*arguments, "--db", database)
    with duckdb.connect(database, read_only=True) as client:
        client.execute("SET enable_progress_bar = false")
        seconds["SQL"] = measure_median_time(lambda: client.sql(operation.query).fetchall(), 3)
    return seconds

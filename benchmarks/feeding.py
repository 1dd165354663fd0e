"""The cost of `score`, `audience` and `--why` relative to an export, and the precision of `audience`."""

from collections.abc import Sequence
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from benchmarks.databases import PLAIN_OPTIONS, ensure_built_database, fetch_most_popular_item
from benchmarks.datasets import ONLINE_RETAIL, WORK_DIRECTORY, get_public_path
from benchmarks.formatting import format_relative_duration, format_table
from benchmarks.timing import CLI, measure_cli_time, measure_command
from itemcf_db import Recommender

PAIRS_PATH = WORK_DIRECTORY / "pairs.parquet"
USERS_PATH = WORK_DIRECTORY / "users.csv"
OUTPUT_PATH = WORK_DIRECTORY / "feed.parquet"
PAIR_COUNT = 1_000_000
# The formula of `audience` was selected on the validation cutoffs. The purchases of one HORIZON follow each cutoff.
CUTOFFS = {"validation": ("2011-08-19", "2011-09-16"), "test": ("2011-10-14", "2011-11-11")}
HORIZON = pd.Timedelta(weeks=4)
SAMPLED_ITEM_COUNT = 100
MIN_RECENT_BUYERS = 10
AUDIENCE_SIZE = 200


def run_feeding(dataset_names: Sequence[str] = ("Globo", "20M")) -> str:
    """Time CLI commands on the default model, with random pairs and the audience of the most popular item."""
    rows = {}
    for dataset in dataset_names:
        seconds = _measure_batch_commands(ensure_built_database(dataset, "default"))
        for label in seconds:
            cell = format_relative_duration(seconds[label], seconds["`export recommendations`"])
            rows.setdefault(label, [label]).append(cell)
    return format_table(["command", *dataset_names], rows.values())


def _measure_batch_commands(database: Path) -> dict[str, float]:
    with duckdb.connect(database, read_only=True) as client:
        user_ids = client.sql("FROM cf_model.user_keys").df()["user_id"]
        item_ids = client.sql("FROM cf_model.item_keys").df()["item_id"]
    rng = np.random.default_rng(0)
    pairs = {
        "user_id": rng.choice(user_ids.astype(int), PAIR_COUNT),
        "item_id": rng.choice(item_ids.astype(int), PAIR_COUNT),
    }
    pd.DataFrame(pairs).to_parquet(PAIRS_PATH)

    export = ["export", "recommendations", OUTPUT_PATH]
    score = ["score", "--pairs", PAIRS_PATH]
    commands = {
        "`export recommendations`": export,
        "`export recommendations --why`": [*export, "--why"],
        "`score --out`, a million pairs": [*score, "--out", OUTPUT_PATH],
        "`score --out --signals`": [*score, "--out", OUTPUT_PATH, "--signals"],
        "`score --format csv`": [*score, "--format", "csv"],
        "`audience`": ["audience", "--item", fetch_most_popular_item(database)],
    }
    # This warm-up for one user compiles the list kernel and the pair kernel.
    USERS_PATH.write_text(f"user_id\n{user_ids[0]}\n")
    measure_command(CLI, *export, "--why", "--users", USERS_PATH, "--engine", "compiled", "--db", database)
    return {label: measure_cli_time(*arguments, "--db", database) for label, arguments in commands.items()}


def run_audiences() -> str:
    """Measure the share of an item's audience that buys the item within HORIZON, on Online Retail."""
    events = pd.read_csv(get_public_path(ONLINE_RETAIL), parse_dates=["InvoiceDate"], dtype={"InvoiceNo": str})
    events = events.dropna(subset="CustomerID").astype({"CustomerID": int})
    precisions = pd.concat(
        _compute_audience_precisions(events, pd.Timestamp(cutoff)).assign(split=split)
        for split, cutoffs in CUTOFFS.items()
        for cutoff in cutoffs
    )
    means = precisions.pivot_table("precision", "method", ["allow_repeats", "split"], sort=False)
    header = ["audience"]
    for allow_repeats, split in means.columns:
        header.append(f"{'all customers' if allow_repeats else 'new buyers'}, {split}")
    rows = [[method, *(f"{precision:.2%}" for precision in row)] for method, row in means.iterrows()]
    return format_table(header, rows)


def _compute_audience_precisions(events: pd.DataFrame, cutoff: pd.Timestamp) -> pd.DataFrame:
    """Return one row per sampled item, selection method and value of `allow_repeats`."""
    train = events[events["InvoiceDate"] < cutoff]
    previous_customers = _group_customers_by_item(train)
    recent_buyers = _find_buyers(events, cutoff - HORIZON)
    future_buyers = _find_buyers(events, cutoff)
    eligible_items = recent_buyers[recent_buyers.map(len) >= MIN_RECENT_BUYERS]
    item_ids = eligible_items.sample(SAMPLED_ITEM_COUNT, random_state=0).index
    purchases_by_user = train[train["Quantity"] > 0].groupby("CustomerID")
    baseline_rankings = {
        "the customers with the most products": _rank_users(purchases_by_user["StockCode"].nunique()),
        "the customers with the most orders": _rank_users(purchases_by_user["InvoiceNo"].nunique()),
        "the most recent customers": _rank_users(purchases_by_user["InvoiceDate"].max()),
    }

    rows = []
    with Recommender(engine="compiled") as fitted_model:
        fitted_model.load_clicks(train)
        fitted_model.build()
        plain_model = fitted_model.model("plain")
        plain_model.build(**PLAIN_OPTIONS)
        pairs = pd.MultiIndex.from_product([purchases_by_user.groups, item_ids], names=["user_id", "item_id"])
        scores = fitted_model.score(pairs.to_frame(False)).pivot(index="user_id", columns="item_id", values="score")
        user_count = len(scores)
        for item_id in item_ids:
            # One complete ranking serves both values of `allow_repeats`, because filtering preserves the order.
            rankings = {
                "`audience`": fitted_model.audience(item_id, user_count, repeats=user_count)["user_id"],
                "`audience`, a plain model": plain_model.audience(item_id, user_count, repeats=user_count)["user_id"],
                "the highest `score` alone": _rank_users(scores[item_id]),
                **baseline_rankings,
            }
            for method, ranked_users in rankings.items():
                new_customers = ranked_users[~ranked_users.isin(previous_customers[item_id])]
                for allow_repeats, candidates in ((False, new_customers), (True, ranked_users)):
                    precision = candidates[:AUDIENCE_SIZE].isin(future_buyers.get(item_id, ())).mean()
                    rows.append((method, allow_repeats, precision))
    return pd.DataFrame(rows, columns=["method", "allow_repeats", "precision"])


def _find_buyers(events: pd.DataFrame, start: pd.Timestamp) -> pd.Series:
    """Return the set of each item's buyers in the HORIZON that begins at `start`."""
    is_in_period = events["InvoiceDate"].between(start, start + HORIZON, "left")
    return _group_customers_by_item(events[is_in_period & (events["Quantity"] > 0)])


def _group_customers_by_item(events: pd.DataFrame) -> pd.Series:
    return events.groupby("StockCode")["CustomerID"].agg(set)


def _rank_users(score_by_user: pd.Series) -> pd.Index:
    return score_by_user.sort_values(ascending=False, kind="stable").index

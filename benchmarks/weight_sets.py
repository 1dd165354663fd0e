"""The default model beyond returning users: carts, new users, and its stability under changes to the log."""

import numpy as np
import pandas as pd

from benchmarks.datasets import ONLINE_RETAIL, get_public_path
from benchmarks.formatting import format_table
from itemcf_db import Recommender

CART_CUTOFF = "2011-11-25"
CART_LENGTH = 2
MIN_ORDER_LENGTH = 5
LIST_LENGTH = 10
ADDED_EVENT_SHARE = 0.01
COMPARED_LOG_SHARES = (0.8, 0.85, 0.9, 0.95)


def run_weight_sets() -> str:
    events = pd.read_csv(get_public_path(ONLINE_RETAIL), dtype={"CustomerID": str}, parse_dates=["InvoiceDate"])
    events = events.dropna(subset="CustomerID")
    signed_in, anonymous = measure_cart_precision(events, CART_CUTOFF)
    model_ndcg, popular_ndcg = _measure_new_user_ndcg()
    changed_shares = ", ".join(f"{_measure_list_change(events, share):.0%}" for share in COMPARED_LOG_SHARES)
    rows = [
        ["Online Retail, a cart: precision@10 with / without the customer", f"{signed_in:.4f} / {anonymous:.4f}"],
        ["Beauty by time, new users: ndcg@10 of the model / `popular`", f"{model_ndcg:.4f} / {popular_ndcg:.4f}"],
        ["Online Retail, each order's lines reversed: users with another top 10", f"{_measure_reversal(events):.1%}"],
        ["Online Retail, 1% more events: change in an inactive user's top 10", changed_shares],
    ]
    return format_table(["case", "result"], rows)


def measure_cart_precision(events: pd.DataFrame, cutoff: str) -> tuple[float, float]:
    """Two random items of each later order are the cart, and the rest is predicted. Past purchases are excluded."""
    train = events[events["InvoiceDate"] < cutoff]
    past_items = train.groupby("CustomerID")["StockCode"].agg(set)
    orders = events[(events["InvoiceDate"] >= cutoff) & (events["Quantity"] > 0)]
    rng = np.random.default_rng(0)
    precisions = []
    with Recommender(engine="compiled") as recommender:
        recommender.load_clicks(train)
        recommender.build()
        for (_, customer), lines in orders.groupby(["InvoiceNo", "CustomerID"])["StockCode"]:
            items = rng.permutation(lines.unique()).tolist()
            answers = set(items[CART_LENGTH:])
            if customer not in past_items or len(items) < MIN_ORDER_LENGTH:
                continue
            lists = (
                recommender.top_items(user, items=items[:CART_LENGTH], exclude=sorted(past_items[customer]))
                for user in (customer, None)
            )
            precisions.append([sum(row.item_id in answers for row in rows) / LIST_LENGTH for rows in lists])
    signed_in, anonymous = np.mean(precisions, axis=0)
    return signed_in, anonymous


def _measure_new_user_ndcg() -> tuple[float, float]:
    with Recommender() as recommender:
        recommender.load_ratings(get_public_path("sequences/beauty_dated.csv.gz"))
        results = recommender.evaluate().set_index("name")["for_cold"]
    return results["model"], results["popular"]


def _compute_lists(events: pd.DataFrame) -> pd.Series:
    with Recommender() as recommender:
        recommender.load_clicks(events)
        recommender.build()
        return recommender.recommend_all().astype({"user_id": str}).groupby("user_id")["item_id"].agg(tuple)


def _measure_reversal(events: pd.DataFrame) -> float:
    reversed_events = events[::-1].sort_values("InvoiceDate", kind="stable")
    return float((_compute_lists(events) != _compute_lists(reversed_events)).mean())


def _measure_list_change(events: pd.DataFrame, log_share: float) -> float:
    """Return the mean share of the top 10 that changes, for the users who have none of the added events."""
    event_count = int(log_share * len(events))
    longer_log = events[: int(event_count * (1 + ADDED_EVENT_SHARE))]
    lists = _compute_lists(events[:event_count]).drop(longer_log["CustomerID"][event_count:], errors="ignore")
    later_lists = _compute_lists(longer_log)
    return float(np.mean([len(set(items) - set(later_lists[user])) / LIST_LENGTH for user, items in lists.items()]))

"""Seeded event generators, and helpers that insert events and compare results."""

import random
from datetime import datetime, timedelta

import pandas as pd
import pytest

from itemcf_db.database.quoting import quote_literal
from tests.reference.oracle import Event

ENGINES = ("sql", "compiled")
START, DAY = datetime(2024, 1, 1), timedelta(days=1)


def generate_events(seed, count=260, users=30, items=24, *, rated=1.0, timed=True, ratings=(1, 2, 3, 4, 5), days=30):
    """Long-tailed items and repeated pairs. `rated` is the share of ratings; the rest are clicks, some returns."""
    rng = random.Random(seed)
    events = []
    minutes = rng.sample(range(days * 1440), count)
    for minute in minutes:
        user, item = rng.randrange(users), int(items * rng.random() ** 1.7)
        time = START + timedelta(minutes=minute) if timed else None
        if rng.random() < rated:
            events.append(Event(user, item, rng.choice(ratings), time))
        else:
            events.append(Event(user, item, None, time, rng.choice(["view", "buy"]), rng.choice([1, 1, 1, 2, 3, -1])))
    return events


def parse_clicks(**baskets):
    return [Event(user, item) for user, items in baskets.items() for item in items.split()]


def parse_ratings(text):
    return [Event(user, item, float(rating)) for user, item, rating in (row.split(",") for row in text.split())]


def insert_events(rec, events):
    tables = {
        "ratings (user_id, item_id, rating, rated_at)": [e[:4] for e in events if e.rating is not None],
        "clicks (user_id, item_id, clicked_at, event, weight)": [e[:2] + e[3:] for e in events if e.rating is None],
    }
    for table, table_rows in tables.items():
        if table_rows:
            values = ", ".join(f"({', '.join(map(quote_literal, row))})" for row in table_rows)
            rec.sql(f"INSERT INTO {table} VALUES {values}", write=True)


def events_to_frame(events):
    frame = pd.DataFrame([event[:4] for event in events], columns=["user_id", "item_id", "rating", "timestamp"])
    return frame.dropna(axis="columns", how="all")


def load_random_catalog(rec, seed, items):
    """Loads and returns the columns of most items. Some have several categories, and some none."""
    rng = random.Random(seed)
    catalog = {
        item: {
            "categories": "|".join(rng.sample("WXYZ", rng.choice([0, 1, 1, 1, 2, 2, 3]))) or None,
            "brand": rng.choice([*"aaaabbcdefg", None]),
            "price": rng.randint(1, 9),
        }
        for item in range(items)
        if item % 11 != 5
    }
    rec.load_items(pd.DataFrame([{"item_id": item, **columns} for item, columns in catalog.items()]))
    return catalog


def get_rows(frame, columns=None):
    return list((frame[columns.split()] if columns else frame).itertuples(index=False, name=None))


def get_list_rows(frame):
    return get_rows(frame, "item_id score origin")


def approx_rows(expected, **tolerance):
    """Rows that are equal but for the last digit of a 32-bit float."""
    tolerance = tolerance or {"rel": 1e-6}
    return [tuple(pytest.approx(x, **tolerance) if isinstance(x, float) else x for x in row) for row in expected]


def fetch_neighbors(rec, by="item"):
    view = "neighbors" if by == "item" else "user_neighbors"
    return get_rows(
        rec.sql(f"SELECT {by}_id::INT, neighbor_id::INT, rank, similarity, support FROM {view} ORDER BY 1, 3")
    )


def generate_shop_events(seed, count=5000, users=300, items=120, *, taste=0.6, timed=True, days=60):
    """Clicks on items that rise and fade. The share `taste` of them stay inside one of four groups, the user's own."""
    rng = random.Random(seed)
    events = []
    peaks = [rng.uniform(-0.1, 1.1) * days for _ in range(items)]
    for second in sorted(rng.sample(range(days * 86400), count)):
        user = rng.randrange(users)
        candidates = range(user % 4, items, 4) if rng.random() < taste else range(items)
        (item,) = rng.choices(
            candidates, [0.02 + 0.5 ** (abs(peaks[candidate] - second / 86400) / 3) for candidate in candidates]
        )
        events.append(Event(user, item, None, START + timedelta(seconds=second) if timed else None))
    return events


def generate_order_events(seed, order_count=1500, users=200, items=120, days=60):
    """Orders whose lines share a timestamp. Each has a random theme of six items, and one of the user's favorites."""
    rng = random.Random(seed)
    events = []
    for second in sorted(rng.sample(range(days * 86400), order_count)):
        user = rng.randrange(users)
        theme_start = 6 * rng.randrange(items // 6)
        favorite = rng.choice(random.Random(user).sample(range(items), 3))
        lines = dict.fromkeys([*rng.sample(range(theme_start, theme_start + 6), rng.randint(2, 4)), favorite])
        events += [Event(user, item, None, START + timedelta(seconds=second)) for item in lines]
    return events

"""`--split basket` matches a brute-force reference, and no held-out item reaches the model or the cart."""

import random
from collections import Counter, defaultdict
from itertools import permutations

import pandas as pd
import pytest

from itemcf_db import OptionError
from itemcf_db.evaluation.backtest import Backtest
from tests.helpers.events import DAY, START, generate_events, get_rows
from tests.reference.metrics import PER_USER, average_metrics

COLUMNS = ["order_id", "user_id", "item_id", "time", "quantity"]
CUTOFF = START + 22 * DAY
BASKET_MODEL = {"similarity": "cooccurrence", "together": "basket"}


def generate_orders(seed, order_count=300, item_count=40):
    """Each order has one theme. Some are anonymous, some have a duplicate line, and some a returned line."""
    rng = random.Random(seed)
    rows = []
    for order in range(order_count):
        user = rng.choice([None, *(f"u{index}" for index in range(5))]) and f"u{rng.randrange(60)}"
        time = START + 30 * DAY * order / order_count
        items = rng.sample(range(rng.randrange(5), item_count, 5), rng.randint(1, 6))
        rows += [(f"o{order}", user, item, time, 1) for item in items]
        if quantity := rng.choice([0, 0, 0, 2, -1]):
            rows.append((f"o{order}", user, items[0], time, quantity))
    return pd.DataFrame(rows, columns=COLUMNS)


def generate_unrelated_orders(seed):
    """No two orders share a pair of items, so only a leak lets a model predict a held-out item."""
    rng = random.Random(seed)
    rows = [(f"single{item}", f"s{item}", item, START, 1) for item in range(800)]
    items = rng.sample(range(800), 800)
    rows += [(f"o{i // 4}", f"u{i // 4}", item, START + (i // 4 + 1) * DAY, 1) for i, item in enumerate(items)]
    return pd.DataFrame(rows, columns=COLUMNS)


ORDERS = generate_orders(0)


@pytest.fixture
def open_shop(open_recommender):
    def open_with_orders(orders=ORDERS):
        rec = open_recommender()
        rec.load_clicks(orders)
        return rec

    return open_with_orders


def group_baskets(orders):
    """Return the items that were bought and not returned, by order."""
    baskets = defaultdict(set)
    for (order, item), quantity in orders.groupby(["order_id", "item_id"])["quantity"].sum().items():
        if quantity > 0:
            baskets[order].add(item)
    return baskets


def list_test_cases(train, test):
    """Return the order id, the cart and the held-out items of each tested basket."""
    carts = train[train["is_cart"]].groupby("user_id")["item_id"].agg(list)
    assert set(carts.index) == set(test["user_id"])
    return [(rows["basket_id"].iloc[0], carts[user], set(rows["item_id"])) for user, rows in test.groupby("user_id")]


def get_model_row(results):
    return results.set_index("name").loc["model"]


def test_later_baskets_are_split_in_half(open_shop):
    train, test = open_shop().split_events(split="basket", cutoff=CUTOFF)
    later_baskets = group_baskets(ORDERS[(ORDERS["time"] >= CUTOFF) & ORDERS["user_id"].notna()])
    cases = list_test_cases(train, test)
    assert {order: {*cart, *held_out} for order, cart, held_out in cases} == {
        order: items for order, items in later_baskets.items() if len(items) > 1
    }
    assert all(len(held_out) == len(later_baskets[order]) // 2 for order, _, held_out in cases)
    assert not any(held_out.intersection(cart) for _, cart, held_out in cases)
    assert Counter(get_rows(train[~train["is_cart"]], "basket_id item_id weight")) == Counter(
        get_rows(ORDERS[ORDERS["time"] < CUTOFF], "order_id item_id quantity")
    )


def test_held_out_items_depend_on_seed_and_not_line_order(open_shop):
    def get_held_out_pairs(orders, seed):
        return set(get_rows(open_shop(orders).split_events(split="basket", seed=seed).test, "basket_id item_id"))

    assert get_held_out_pairs(ORDERS, 0) == get_held_out_pairs(ORDERS[::-1], 0) != get_held_out_pairs(ORDERS, 1)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["sql", "compiled"])
def test_metrics_match_brute_force(open_shop, engine):
    rec = open_shop()
    earlier_orders = ORDERS[ORDERS["time"] < CUTOFF]
    baskets = group_baskets(earlier_orders).values()
    basket_counts = Counter(item for items in baskets for item in items)
    similarities = Counter()
    for first, second in (pair for items in baskets for pair in permutations(items, 2)):
        similarities[first, second] += (basket_counts[first] * basket_counts[second]) ** -0.5
    user_totals = earlier_orders.groupby(["user_id", "item_id"])["quantity"].sum()
    user_counts = Counter(item for (_, item), total in user_totals.items() if total > 0)

    def rank_items(cart, weights):
        def get_sort_key(item):
            return -round(sum(weights[cart_item, item] for cart_item in cart), 6), -user_counts[item], item

        return sorted(user_counts.keys() - set(cart), key=get_sort_key)[:3]

    cases = list_test_cases(*rec.split_events(split="basket", cutoff=CUTOFF))
    results = rec.evaluate(3, cutoff=CUTOFF, engine=engine, **BASKET_MODEL).set_index("name")
    for name, weights in (("model", similarities), ("popular", Counter())):
        expected = average_metrics([(rank_items(cart, weights), held_out) for _, cart, held_out in cases], 3)
        assert results.loc[name, list(PER_USER)].to_dict() == pytest.approx(expected)
    assert "beats the best baseline" in results.loc["model", "verdict"]


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"similarity": "auto"}, {"similarity": "balanced", "history_decay": 0.5}], ids=str)
def test_cart_gets_same_list_as_recommend(open_shop, options):
    orders = generate_orders(1, 900)
    trained = open_shop(orders[orders["time"] < CUTOFF])
    trained.build(**options)
    rec = open_shop(orders)
    cases = list_test_cases(*rec.split_events(split="basket", cutoff=CUTOFF))
    lists = [([row.item_id for row in trained.top_items(items=cart, n=3)], held_out) for _, cart, held_out in cases]
    row = get_model_row(rec.evaluate(3, split="basket", cutoff=CUTOFF, **options))
    assert row[list(PER_USER)].to_dict() == pytest.approx(average_metrics(lists, 3))


@pytest.mark.slow
@pytest.mark.parametrize("dropped_columns", [[], ["time"]], ids=["timed", "untimed"])
def test_holdout_does_not_leak(open_shop, monkeypatch, dropped_columns):
    rec = open_shop(generate_unrelated_orders(0).drop(columns=dropped_columns))
    assert get_model_row(rec.evaluate(**BASKET_MODEL))["hit_rate"] < 0.15

    # The same assertion fails if the held-out baskets are added to the training set.
    insert_anonymous_clicks = Backtest._insert_anonymous_clicks

    def insert_leaked_clicks(backtest):
        insert_anonymous_clicks(backtest)
        backtest.db.execute(t"""
            INSERT INTO clicks (item_id, basket_id)
            SELECT item_id, 'copy of ' || basket_id FROM ({backtest.fold.holdout_events})
        """)

    monkeypatch.setattr(Backtest, "_insert_anonymous_clicks", insert_leaked_clicks)
    assert get_model_row(rec.evaluate(**BASKET_MODEL))["hit_rate"] == 1


@pytest.mark.parametrize("first_user", ["ann", None])
def test_basket_that_spans_cutoff_is_not_tested(open_shop, first_user):
    rows = [("s1", first_user, item, CUTOFF - DAY, 1) for item in "AB"] + [("s0", "cy", "A", START, 1)]
    rows += [(order, user, item, CUTOFF, 1) for order, user in (("s1", "ann"), ("s2", "bo")) for item in "AB"]
    _, test = open_shop(pd.DataFrame(rows, columns=COLUMNS)).split_events(split="basket", cutoff=CUTOFF)
    assert test["basket_id"].tolist() == ["s2"]


def test_users_may_share_basket_numbers(open_shop):
    rows = [("1", "ann", item, START, 1) for item in "AB"]
    rows += [("1", user, item, CUTOFF, 1) for user in ("bo", "cy") for item in "AB"]
    rec = open_shop(pd.DataFrame(rows, columns=COLUMNS))
    assert len(list_test_cases(*rec.split_events(split="basket", cutoff=CUTOFF))) == 2


def test_untimed_folds_hold_out_disjoint_whole_baskets(open_shop):
    rec = open_shop(ORDERS.drop(columns="time"))
    folds = [rec.split_events(split="basket", folds=2, fold=fold) for fold in (1, 2)]
    assert all(set(train["basket_id"]).isdisjoint(test["basket_id"]) for train, test in folds)
    first_baskets, second_baskets = (set(test["basket_id"]) for _, test in folds)
    assert first_baskets.isdisjoint(second_baskets)
    assert first_baskets | second_baskets == set(rec.split_events(split="basket").test["basket_id"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "split"),
    [({}, "basket"), ({"horizon": "3d", "folds": 2}, "basket"), ({"repeats": 2}, "time"), ({"replay": "all"}, "time")],
)
def test_default_split_of_basket_model(open_shop, options, split):
    rec = open_shop()
    rec.build(**BASKET_MODEL)
    assert rec.evaluate(**options)["split"][0].startswith(f"--split {split}")


@pytest.mark.slow
@pytest.mark.parametrize("dropped_columns", [[], ["time"]], ids=["timed", "untimed"])
def test_tune_validates_on_training_baskets(open_shop, monkeypatch, dropped_columns):
    rec = open_shop(ORDERS.drop(columns=dropped_columns))
    test_baskets = set(rec.split_events(**BASKET_MODEL).test["basket_id"])
    tuning_baskets = set()
    store_lists = Backtest.store_lists

    def record_baskets(backtest, *arguments):
        assert backtest.options.split.split == "basket"
        query = t"SELECT basket_id FROM clicks UNION SELECT basket_id FROM {backtest.holdout.events}"
        tuning_baskets.update(basket for (basket,) in backtest.db.fetch_rows(query))
        return store_lists(backtest, *arguments)

    monkeypatch.setattr(Backtest, "store_lists", record_baskets)
    assert rec.tune(trials=3, **BASKET_MODEL)["similarity"][0] == "cooccurrence"
    assert tuning_baskets and tuning_baskets.isdisjoint(test_baskets)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"repeats": 2}, "remove repeats"),
        ({"replay": "all"}, "replay requires split='time'"),
        ({"similarity": "cosine", "by": "user"}, "split='basket' requires by='item'"),
    ],
)
def test_incompatible_options_are_rejected(open_shop, options, message):
    with pytest.raises(OptionError) as error:
        open_shop().evaluate(split="basket", **options)
    assert message in str(error.value).replace("`", "").replace('"', "'")


def test_log_without_testable_baskets_is_rejected(open_recommender, open_shop):
    with pytest.raises(OptionError, match="have a user and a basket"):
        open_recommender(generate_events(0)).evaluate(split="basket")
    with pytest.raises(OptionError, match="at least two items"):
        open_shop(ORDERS.drop_duplicates("order_id")).evaluate(split="basket")


@pytest.mark.slow
def test_basket_model_beats_baselines_on_online_retail(open_recommender, datasets):
    rec = open_recommender()
    rec.load_clicks(datasets / "online-retail" / "online_retail.csv.gz")
    assert get_model_row(rec.evaluate(similarity="cosine", together="basket", min_support=3))["gain_low"] > 0.05

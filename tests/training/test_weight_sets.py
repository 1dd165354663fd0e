"""The three sets of weights: which one a list uses, and that each suits its kind of request."""

import random
from datetime import timedelta

import pytest

from itemcf_db import OptionError, QueryError
from itemcf_db.training.fit import weights
from tests.helpers.events import (
    DAY,
    ENGINES,
    START,
    approx_rows,
    generate_order_events,
    generate_shop_events,
    get_list_rows,
    get_rows,
    insert_events,
)
from tests.ranking.test_batch_scoring import assert_batch_reasons_match_recommend
from tests.reference.fitted_score import FittedOracle
from tests.reference.oracle import Event
from tests.training.test_fit_for import EVENTS as NEWS_EVENTS

pytestmark = pytest.mark.slow

ORDER_EVENTS = generate_order_events(0)
SHOP_EVENTS = generate_shop_events(0)
TOLERANCE = {"rel": 1e-5, "abs": 1e-6}


def get_theme(item):
    return set(range(item - item % 6, item - item % 6 + 6))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("events", "fit_for"), [(ORDER_EVENTS, "returns"), (NEWS_EVENTS, "last")], ids=["orders", "news"]
)
def test_every_signal_matches_oracle(open_recommender, monkeypatch, engine, events, fit_for):
    """The fit is made to keep every candidate signal, with other weights in each set."""
    generator = random.Random(0)
    monkeypatch.setattr(
        "itemcf_db.training.fit.model_selection._WeightSelector._add_repeat_weights",
        lambda self, *_: {
            signal: generator.randint(1, 9) / 10 for signal in self._new_item_signals + self._repeat_signals
        },
    )
    rec = open_recommender(events, engine=engine)
    fit = rec.build(k=20, fit_for=fit_for).fit
    expected_signals = (
        {"basket", "cart", "next", "share", "repurchase"} if fit_for == "returns" else {"forward", "ending"}
    )
    assert {"adjacent", "window", "two_hop", "two_hop_last", *expected_signals} < fit.session_weights.keys()
    later_events = [Event(1, 3), Event(555, 2), Event(555, 777), Event(2, 9, None, events[-1].time - 9 * DAY)]
    insert_events(rec, later_events)
    oracle = FittedOracle(events, fit, later_events, k=20, for_last=fit_for == "last")

    users = (0, 1, 2, 555, events[-1].user)
    for scale in (1, 0.3):
        all_lists = rec.recommend_all(repeats=3, popularity_scale=scale)
        for user in users:
            expected = approx_rows(oracle.recommend(user, repeats=3, popularity_scale=scale), **TOLERANCE)
            assert get_rows(all_lists[all_lists.user_id == user], "item_id score") == expected
            item = oracle.recommend(user, repeats=3, popularity_scale=scale)[0][0]
            total = rec.explain(user, item, repeats=3, popularity_scale=scale).contribution.sum()
            assert (item, total) == expected[0]
    for user, visit in ((0, [5, 9, 5]), (1, [7]), (None, [5, 9]), (None, [])):
        expected = approx_rows(oracle.recommend(user, visit=visit), **TOLERANCE)
        assert get_rows(rec.recommend(user, items=visit or None), "item_id score") == expected
    lists = rec.recommend_all()
    assert rec.score(lists).score.tolist() == pytest.approx(lists.score.tolist(), rel=1e-6)
    assert_batch_reasons_match_recommend(rec, sorted(set(users)))


def test_cart_leads_to_its_theme_in_log_of_orders(open_recommender):
    rec = open_recommender([event._replace(user=str(event.time)) for event in ORDER_EVENTS])
    assert "they get the weights of a session" in str(rec.build())
    for item in (0, 50, 100):
        assert set(rec.recommend(items=[item], n=5).item_id) == get_theme(item) - {item}


def test_history_does_not_dilute_cart(open_recommender):
    rec = open_recommender(ORDER_EVENTS)
    fit = rec.build().fit
    assert fit.session.fitted > 3 * fit.session.baseline
    for user in range(10):
        seen_items = {event.item for event in ORDER_EVENTS if event.user == user}
        item = next(item for item in range(0, 120, 6) if not get_theme(item) & seen_items)
        assert set(rec.recommend(user, items=[item, item + 1], n=4).item_id) == get_theme(item) - {item, item + 1}


def test_line_order_changes_nothing(open_recommender):
    rec = open_recommender(ORDER_EVENTS)
    reversed_events = ORDER_EVENTS[::-1]
    reversed_events.sort(key=lambda event: event.time)
    reversed_rec = open_recommender(reversed_events)
    assert rec.build().fit == reversed_rec.build().fit
    assert get_rows(rec.recommend_all(repeats=2)) == approx_rows(get_rows(reversed_rec.recommend_all(repeats=2)))


def test_burst_of_first_time_visitors_keeps_personal_lists(open_recommender):
    generator = random.Random(0)
    burst = [
        Event(1000 + index, generator.randrange(120), None, SHOP_EVENTS[-1].time + timedelta(seconds=2 * index))
        for index in range(1800)
    ]
    fit = open_recommender(SHOP_EVENTS + burst).build().fit
    assert fit.is_personal
    assert fit.fitted > fit.baseline_ndcg


@pytest.mark.parametrize("time", [None, START - DAY])
def test_imported_history_keeps_trend(open_recommender, time):
    """Most events are undated or have one date, and concern items that nobody has chosen since."""
    generator = random.Random(0)
    history = [Event(generator.randrange(3000), 200 + generator.randrange(8), None, time) for _ in range(20_000)]
    rec = open_recommender(history + SHOP_EVENTS)
    assert rec.build().fit.half_life > 0
    assert rec.recommend().item_id.max() < 200
    assert rec.top_items(3) == approx_rows(rec.top_items(3, engine="sql"))


def test_new_users_get_weights_that_suit_them(open_recommender):
    """First-time visitors choose the classics, which were popular at the start, and never what is trending."""
    generator = random.Random(0)
    classics = [Event(2000 + index, 200 + index % 10, None, START) for index in range(3000)]
    visitors = [
        Event(9000 + index, 200 + generator.randrange(10), None, event.time)
        for index, event in enumerate(SHOP_EVENTS[::20])
    ]
    rec = open_recommender(classics + SHOP_EVENTS + visitors)
    fit = rec.build(trend_half_life="1d").fit
    assert fit.new_user.fitted >= 0.99 * fit.new_user.baseline
    assert rec.recommend().item_id.min() >= 200
    assert rec.recommend(3).item_id.min() < 200
    expected = get_list_rows(rec.recommend("nobody"))
    assert get_list_rows(rec.recommend()) == expected
    assert get_rows(rec.sql("SELECT item_id::INT, score, origin FROM recommend(NULL)")) == expected
    assert [row.item_id for row in rec.top_items(exclude=expected[0][0])][:9] == [row[0] for row in expected[1:]]


def test_table_without_gain_is_not_stored(open_recommender, monkeypatch):
    rec = open_recommender(SHOP_EVENTS)
    query = "SELECT DISTINCT measure FROM cf_model.signal_neighbors"
    rec.build()
    assert "fresh" in set(rec.sql(query).measure)
    monkeypatch.setattr(weights, "MIN_TABLE_GAIN", 1e6)
    assert rec.build().fit.is_personal
    assert rec.sql(query).empty


def test_popularity_scale_trades_shared_items_for_coverage(open_recommender):
    rec = open_recommender(SHOP_EVENTS)
    overlap = rec.build().fit.overlap
    assert 10 < overlap.item_count <= 120
    assert 0 < overlap.shared_item_count < 10
    item_counts = [rec.recommend_all(popularity_scale=scale).item_id.nunique() for scale in (0, 1, 20)]
    assert item_counts[0] > item_counts[1] > item_counts[2]
    expected = get_list_rows(rec.recommend(3, popularity_scale=0))
    assert get_rows(rec.sql("SELECT item_id::INT, score, origin FROM recommend(3, popularity_scale := 0)")) == expected
    with pytest.raises(OptionError, match="popularity_scale"):
        rec.recommend(3, popularity_scale=-1)
    with pytest.raises(QueryError, match="popularity_scale must be between"):
        rec.sql("FROM recommend(3, popularity_scale := -1)")

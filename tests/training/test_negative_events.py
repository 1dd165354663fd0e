"""Impressions and negative feedback are not positive interactions, unless --event-weight overrides that."""

import random
from datetime import timedelta

import pandas as pd
import pytest

from itemcf_db import OptionError
from itemcf_db.catalog import models
from itemcf_db.catalog.model_schema import publish_model
from tests.helpers.events import (
    DAY,
    ENGINES,
    START,
    approx_rows,
    generate_shop_events,
    get_list_rows,
    get_rows,
    insert_events,
    parse_clicks,
)
from tests.reference.oracle import Event

IMPRESSIONS = ["impression", "IMPRESSIONS", "Ad Impression", "productImpression", "shown", "view_item_list"]
NEGATIVE = [
    *("remove_from_cart", "removeFromCart", "Product Removed", "cart-remove", "remove_from_wishlist", "removed"),
    *("refund", "Order Refunded", "RETURN", "order_cancelled", "dislike", "Thumbs Down", "unlike", "not_interested"),
]
POSITIVE = [
    *("view", "click", "like", "add_to_cart", "purchase", "view_item", "page_view", "impression_click", "show"),
    *("return_visit", "returning", "skip_intro", "unblock", "refundable", "thumbs_up", "download", "购买", ""),
]
BACKGROUND = parse_clicks(a="A B", b="A B", c="B C", d="C D")
METRICS = ["name", "precision", "recall", "ndcg", "coverage", "users_tested", "users_cold"]


def create_sequence(user, item, *event_types):
    return [Event(user, item, None, START + index * DAY, name) for index, name in enumerate(event_types)]


def add_impressions(events):
    generator = random.Random(0)
    return events + [
        Event(event.user, generator.randrange(5), None, event.time + timedelta(milliseconds=1), "Impression")
        for event in events
    ]


def test_default_sign_follows_event_name(open_recommender):
    expected = dict.fromkeys(IMPRESSIONS, 0) | dict.fromkeys(NEGATIVE, -1) | dict.fromkeys(POSITIVE, 1)
    query = "SELECT name, cf_work.default_event_sign(name) FROM (SELECT unnest(?) AS name)"
    assert dict(get_rows(open_recommender().sql(query, [list(expected)]))) == expected


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("is_live", [False, True])
def test_impression_is_unseen_and_dislike_is_seen_without_contribution(open_recommender, engine, is_live):
    events = create_sequence("u", "A", "impression") + create_sequence("u", "C", "dislike")
    rec = open_recommender(BACKGROUND if is_live else BACKGROUND + events, engine=engine)
    rec.build(similarity="cosine")
    if is_live:
        insert_events(rec, events)
    expected = [("B", "hot"), ("A", "hot"), ("D", "hot")]
    assert get_rows(rec.recommend("u"), "item_id origin") == expected
    assert get_rows(rec.recommend_all(users=["u"]), "item_id origin") == expected
    assert get_rows(rec.sql("FROM hot_items"), "item_id users") == [("B", 3), ("A", 2), ("C", 2), ("D", 1)]


@pytest.mark.parametrize(
    ("event_types", "options", "expected"),
    [
        (["impression", "impression"], {}, []),
        (["click", "impression"], {}, [True]),
        (["view", "cart", "purchase", "refund", "impression"], {}, [False]),
        (["cart", "remove_from_cart", "purchase"], {}, [True]),
        (["dislike"], {"event_weight": {"dislike": 1}}, [True]),
        (["view", "dislike"], {"event_weight": {"dislike": 0}}, [True]),
        (["impression"], {"event_weight": {"impression": 0.1}}, [True]),
        (["impression"], {"event_weight": {"impression": 0}}, []),
        (["refund"], {"target": "refund"}, [True]),
    ],
)
def test_liked_follows_event_sequence(open_recommender, event_types, options, expected):
    rec = open_recommender(BACKGROUND + create_sequence("u", "A", *event_types))
    rec.build(similarity="cosine", **options)
    assert rec.sql("FROM feedback WHERE user_id = 'u'")["liked"].tolist() == expected


def test_refund_with_negative_quantity_stays_negative(open_recommender):
    rec = open_recommender([*BACKGROUND, Event("u", "A", None, None, "refund", -2)])
    rec.build(similarity="cosine")
    assert get_rows(rec.sql("FROM feedback WHERE user_id = 'u'"), "liked weight") == [(False, -2)]


def test_build_names_non_positive_types(open_recommender):
    rec = open_recommender(BACKGROUND + create_sequence("u", "A", "Impression", "refund", "dislike", "view"))
    notes = " ".join(rec.build(similarity="cosine", event_weight={"dislike": 1}).notes)
    assert [name for name in ("Impression", "refund", "dislike", "view") if repr(name) in notes] == [
        "Impression",
        "refund",
    ]


def test_log_of_impressions_is_refused_with_remedy(open_recommender):
    with pytest.raises(OptionError, match=r"'impression'.*event_weight"):
        open_recommender(create_sequence("u", "A", "impression", "impression")).build()


def test_baskets_exclude_non_positive_events(open_recommender):
    rec = open_recommender()
    event_types = {"A": "cart", "B": "cart", "C": "impression", "D": "remove_from_cart"}
    log = [(user, f"order{user}", item, name) for user in (1, 2) for item, name in event_types.items()]
    rec.load_clicks(pd.DataFrame(log, columns=["user_id", "basket_id", "item_id", "event"]))
    rec.build(similarity="cosine", together="basket")
    assert sorted(get_rows(rec.sql("FROM neighbors"), "item_id neighbor_id")) == [("A", "B"), ("B", "A")]


@pytest.mark.slow
def test_impressions_do_not_change_fit(open_recommender):
    events = generate_shop_events(0, count=2500)
    clean = open_recommender(events)
    noisy = open_recommender(add_impressions(events))
    assert noisy.build(k=20).fit.weights == clean.build(k=20).fit.weights != {}
    assert get_list_rows(noisy.recommend(3)) == approx_rows(get_list_rows(clean.recommend(3)))


@pytest.mark.slow
@pytest.mark.parametrize("split", ["time", "last"])
def test_impressions_do_not_change_evaluation(open_recommender, split):
    events = generate_shop_events(0, count=800, users=60)
    clean, noisy = (
        open_recommender(log).evaluate(similarity="cosine", split=split)[METRICS]
        for log in (events, add_impressions(events))
    )
    pd.testing.assert_frame_equal(noisy, clean)


@pytest.mark.slow
@pytest.mark.parametrize("event_type", ["dislike", "impression"])
def test_ground_truth_follows_event_weight(open_recommender, event_type):
    training = [event._replace(time=START) for event in BACKGROUND]
    holdout = [Event("a", "C", None, START + 2 * DAY, "click"), Event("b", "C", None, START + 2 * DAY, event_type)]
    rec = open_recommender(training + holdout)
    options = {"similarity": "cosine", "cutoff": START + DAY}
    assert set(rec.evaluate(**options)["users_tested"]) == {1}
    assert set(rec.evaluate(**options, event_weight={event_type: 1})["users_tested"]) == {2}


@pytest.mark.slow
def test_event_weight_scales_fitted_score_on_both_engines(open_recommender):
    events = [
        event._replace(kind="buy" if index % 5 else "view") for index, event in enumerate(generate_shop_events(0, 2500))
    ]
    rec = open_recommender(events)
    report = rec.build(k=20, event_weight={"buy": 5})
    assert report.settings.is_auto
    assert report.fit.is_personal
    for user, event_types in ((1000, ("buy", "view")), (1001, ("view", "buy"))):
        insert_events(
            rec, [Event(user, item, None, START, name) for item, name in zip((8, 9), event_types, strict=True)]
        )
    assert get_list_rows(rec.recommend(1000, engine="sql")) != approx_rows(
        get_list_rows(rec.recommend(1001, engine="sql"))
    )
    for query in ({"user": 3}, {"user": 1000}, {"user": 3, "items": [8, 8, 9]}):
        assert get_list_rows(rec.recommend(**query, engine="compiled")) == approx_rows(
            get_list_rows(rec.recommend(**query, engine="sql")), rel=1e-5
        )


def test_earlier_format_model_keeps_lists_until_rebuilt(open_recommender):
    rec = open_recommender(BACKGROUND)
    rec.build(similarity="cosine")
    with rec._begin_call("info", {}, writes=True) as (db, _):
        model = models.require_model(db)
        models.save_model(db, publish_model(db, model.with_stats(event_signs=None), model))
    insert_events(rec, create_sequence("u", "A", "impression"))
    assert get_rows(rec.recommend("u", n=1), "item_id origin") == [("B", "cf")]
    rec.build()
    assert get_rows(rec.recommend("u", n=1), "item_id origin") == [("B", "hot")]

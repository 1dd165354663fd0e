"""--together basket: the oracle takes each basket for a user. Anonymous clicks count nowhere else."""

import random
from datetime import timedelta

import pandas as pd
import pytest

from itemcf_db import NotBuiltError, OptionError, QueryError
from tests.helpers.events import ENGINES, START, approx_rows, generate_events, get_rows, parse_clicks
from tests.reference.oracle import Oracle

# The oracle's "user" is the basket. Every third basket is anonymous, and only those contain the items from 21 up.
EVENTS = [event for event in generate_events(3, 500, 45, rated=0) if event.item < 21 or event.user % 3 == 0]
CLICKS = pd.DataFrame(
    [
        (
            event.user,
            None if event.user % 3 == 0 else f"u{event.user % 11}",
            event.item,
            event.time,
            event.kind,
            event.weight,
        )
        for event in EVENTS
    ],
    columns=["order_id", "user_id", "item_id", "time", "event", "weight"],
)


@pytest.fixture
def open_shop(open_recommender):
    def open_with_log(log=CLICKS, **options):
        rec = open_recommender()
        rec.load_clicks(log, **options)
        return rec

    return open_with_log


def fetch_pairs(rec, schema="main"):
    query = f"SELECT item_id::INT, neighbor_id::INT, similarity, support FROM {schema}.neighbors ORDER BY 1, 2"
    return get_rows(rec.sql(query))


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"similarity": "balanced"},
        {"similarity": "cosine", "min_support": 3},
        {"similarity": "lift"},
        {"similarity": "sequence"},
        {"similarity": "bm25", "value": "weight", "event_weight": {"buy": 4}},
        {"similarity": "jaccard", "max_user_items": 4},
        {"similarity": "cosine", "train_window": timedelta(days=12), "as_of": START + timedelta(days=20)},
    ],
    ids=lambda options: "-".join(options) + options["similarity"],
)
def test_neighbors_match_oracle(open_shop, options):
    rec = open_shop()
    expected = sorted((item, neighbor, *rest) for item, neighbor, _, *rest in Oracle(EVENTS, **options).neighbors())
    assert any(item >= 21 for item, *_ in expected)
    for engine in ENGINES:
        assert rec.build(together="basket", engine=engine, **options).engine == engine
        assert fetch_pairs(rec) == approx_rows(expected)


@pytest.mark.slow
def test_ease_treats_baskets_as_users(open_shop):
    rec = open_shop()
    reference = open_shop(user_col="order_id")
    rec.build(similarity="ease", together="basket")
    reference.build(similarity="ease")
    assert fetch_pairs(rec) == approx_rows(fetch_pairs(reference), rel=1e-4)


def test_user_history_scores_basket_neighbors(open_shop):
    rec = open_shop()
    rec.build(similarity="cosine", together="basket", backfill=False)
    history = rec.sql("SELECT item_id::INT AS item, liked FROM feedback WHERE user_id = 'u1'")
    expected = {}
    for item, neighbor, similarity, _ in fetch_pairs(rec):
        if item in set(history.item[history.liked]) and neighbor not in set(history.item):
            expected[neighbor] = expected.get(neighbor, 0) + similarity
    assert max(expected) >= 21
    for engine in ENGINES:
        lists = rec.recommend_all(30, engine=engine)
        assert set(lists.user_id) <= set(CLICKS.user_id.dropna())
        assert dict(get_rows(lists[lists.user_id == "u1"], "item_id score")) == pytest.approx(expected, rel=1e-5)


@pytest.mark.slow
def test_anonymous_clicks_do_not_affect_user_model(open_shop):
    rec = open_shop()
    reference = open_shop(basket_col="none")
    rec.build(together="basket")
    assert rec.build(similarity="balanced").lines() == reference.build(similarity="balanced").lines()
    for fetch_result in (
        lambda recommender: recommender.recommend_all(),
        lambda recommender: recommender.sql("FROM hot_items"),
        lambda recommender: recommender.info()[["clicks", "users", "items"]],
        lambda recommender: recommender.evaluate(repeats=2)[
            ["name", "ndcg", "coverage", "users_tested", "users_skipped"]
        ],
    ):
        pd.testing.assert_frame_equal(fetch_result(rec), fetch_result(reference))


@pytest.mark.slow
def test_user_and_basket_models_coexist(open_shop):
    rec = open_shop()
    rec.build(similarity="cosine")
    user_pairs = fetch_pairs(rec)
    rec.model("pages").build(similarity="cosine", together="basket")
    assert user_pairs == fetch_pairs(rec) != fetch_pairs(rec, "pages")
    rec.models(drop="pages")
    assert rec.sql("FROM duckdb_schemas() WHERE schema_name = 'pages'").empty


def test_basket_is_per_user_and_includes_clicks_before_sign_in(open_shop):
    log = [("s", None, 1), ("s", "ann", 2), ("1", "bo", 3), ("1", "cy", 4), ("1", None, 5), ("1", None, 6)]
    rec = open_shop(pd.DataFrame(log, columns=["session_id", "user_id", "item_id"]))
    rec.build(similarity="cooccurrence", together="basket")
    assert [pair[:2] for pair in fetch_pairs(rec)] == [(1, 2), (2, 1), (5, 6), (6, 5)]
    assert rec.forget(["ann", "bo"]) == 3
    assert [pair[:2] for pair in fetch_pairs(rec)] == [(a, b) for a in (4, 5, 6) for b in (4, 5, 6) if a != b]


@pytest.mark.slow
@pytest.mark.parametrize(("anonymous_day", "hit_rate"), [(1, 1), (9, 0)])
@pytest.mark.parametrize("options", [{}, {"replay": "all"}, {"sample_users": 1000}])
def test_evaluation_trains_on_anonymous_clicks_before_cutoff_only(open_shop, anonymous_day, hit_rate, options):
    log = [(f"{day}-{user}", user, item, day) for user in "abc" for item, day in (("tea", 1), ("cup", 8))]
    log += [("g", None, "tea", anonymous_day), ("g", None, "cup", anonymous_day)]
    log = pd.DataFrame(log, columns=["order_id", "user_id", "item_id", "time"])
    rec = open_shop(log.assign(time=START + pd.to_timedelta(log.time, "D")))
    cutoff = START + timedelta(days=5)
    results = rec.evaluate(1, similarity="cosine", together="basket", split="time", cutoff=cutoff, **options)
    assert get_rows(results[results.settings.str.contains("basket", na=False)], "hit_rate users_tested") == [
        (hit_rate, 3)
    ]


@pytest.mark.slow
def test_evaluation_excludes_anonymous_clicks_of_test_basket(open_shop):
    generator = random.Random(1)
    interactions = [(user, item) for user in range(40) for item in generator.sample(range(10_000), 4)]
    log = [(f"s{user}", user_id, item) for user, item in interactions for user_id in (None, str(user))]
    rec = open_shop(pd.DataFrame(log, columns=["session_id", "user_id", "item_id"]))
    assert rec.evaluate(similarity="cosine", together="basket", split="last").hit_rate.max() < 0.2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "user"}, "incompatible with"),
        ({"similarity": "pearson"}, "Only clicks have baskets"),
        ({"similarity": "cosine"}, "no click has one.*basket_col"),
    ],
)
def test_incompatible_basket_options_error(open_recommender, options, message):
    with pytest.raises(OptionError, match=message):
        open_recommender(parse_clicks(ann="A B")).build(together="basket", **options)


def test_only_anonymous_clicks_error(open_shop):
    rec = open_shop(CLICKS[CLICKS.user_id.isna()])
    with pytest.raises(NotBuiltError, match="Every click is anonymous"):
        rec.build(together="basket")
    with pytest.raises(QueryError, match="CHECK"):
        rec.sql("INSERT INTO clicks (item_id) VALUES ('A')", write=True)

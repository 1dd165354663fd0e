"""Pair scores, audiences, and batch lists with reasons, compared with brute-force references."""

import random
from datetime import datetime
from math import log
from statistics import fmean
from typing import NamedTuple

import pandas as pd
import pytest

from itemcf_db import InputError, OptionError
from itemcf_db.ranking import batching
from tests.helpers.events import (
    DAY,
    ENGINES,
    approx_rows,
    generate_events,
    generate_shop_events,
    get_rows,
    insert_events,
    load_random_catalog,
    parse_clicks,
)
from tests.reference.fitted_score import FittedOracle
from tests.reference.oracle import Event, Oracle, to_float32

EVENTS = generate_events(3, 320, rated=0.7)
SHOP_EVENTS = generate_shop_events(0)
EVENTS_AFTER_BUILD = [Event(1, 3, 5), Event(1, 777, 5), Event(555, 2, 4), Event(556, 777, 5)]
PLAIN_MODEL_OPTIONS = [
    {"history_decay": 0.5, "half_life": 9 * DAY, "k": 3},
    {"by": "user", "k": 4},
    {"k": 1, "hot_weight": 2},
    {"k": 2, "backfill": False, "min_neighbors": 2},
    {"similarity": "msd", "scoring": "centered", "neighborhood": "target", "k": 6, "hot_weight": 1},
]
TOLERANCE = {"rel": 1e-5, "abs": 1e-6}


class AudienceCandidate(NamedTuple):
    user: int
    score: float | None
    activity: float

    def get_sort_key(self):
        return self.score is None, -to_float32(self.score or 0), -to_float32(self.activity), self.user


def generate_shuffled_pairs(users, items):
    """Return every pair of `users` and `items` in random order, with nine duplicates."""
    pairs = [(user, item) for user in users for item in items]
    return random.Random(0).sample(pairs + pairs[:9], len(pairs) + 9)


def get_nullable_rows(frame):
    return get_rows(frame.astype(object).where(frame.notna(), None))


def compute_plain_score(oracle, user, item):
    """Return the reference score of a pair. An item that `user` has seen is scored like any other."""
    history = oracle.histories.get(user, {})
    contributions = list(oracle.votes(user, history, item).values()) if item in oracle.hot_counts else []
    if len(contributions) >= oracle.min_neighbors:
        if oracle.scoring == "sum":
            score = sum(weight * value for weight, value in contributions)
        else:
            score = oracle._average(user, item, contributions)
        if score >= 1e-9:
            return score + oracle.trend(item)
    return next((float(score) for hot_item, score, *_ in oracle.candidates("nobody") if hot_item == item), None)


def compute_expected_audience(oracle, item, n, repeats, get_score, is_seen):
    half_life = fmean((oracle.now - event.time).total_seconds() for event in oracle.log)
    candidates = []
    for user, history in oracle.histories.items():
        like_times = [pair.time or datetime.max for pair in history.values() if pair.liked]
        like_ages = [max((oracle.now - time).total_seconds(), 0) for time in like_times]
        if like_ages and (item not in history or history[item].liked):
            activity = sum(0.5 ** (age / half_life) for age in like_ages)
            candidates.append(AudienceCandidate(user, get_score(user, activity), activity))
    candidates.sort(key=AudienceCandidate.get_sort_key)
    users_over_quota = [candidate.user for candidate in candidates if is_seen(candidate.user)][repeats:]
    audience = [candidate for candidate in candidates if candidate.user not in users_over_quota][:n]
    return approx_rows([(rank, member.user, member.score) for rank, member in enumerate(audience, 1)], **TOLERANCE)


def assert_audience(recommender, item, n, repeats, expected, schema="main"):
    for engine in ENGINES:
        assert get_nullable_rows(recommender.audience(item, n, repeats=repeats, engine=engine)) == expected
    macro_call = f"{schema}.audience({item}, n := {n}, repeats := {repeats})"
    assert get_nullable_rows(recommender.sql(f"SELECT rank, user_id::INT, score FROM {macro_call}")) == expected


def assert_batch_reasons_match_recommend(recommender, users, schema="main", **rules):
    """Assert that batch reasons equal those of `recommend`. Return the distinct first three words of the reasons."""
    expected = [
        (user, *row)
        for user in users
        for row in get_rows(recommender.recommend(user, why=True, **rules), "item_id why")
    ]
    for engine in ENGINES:
        lists = recommender.recommend_all(users=users, why=True, engine=engine, **rules)
        assert get_rows(lists, "user_id item_id why") == expected
    rule_arguments = "".join(f", {name} := {value}" for name, value in rules.items())
    macro_call = f"{schema}.recommend_all({users}, with_why := true{rule_arguments})"
    assert get_rows(recommender.sql(f"SELECT user_id::INT, item_id::INT, why FROM {macro_call}")) == expected
    return {" ".join(why.split()[:3]) for *_, why in expected}


@pytest.mark.slow
@pytest.mark.parametrize("options", PLAIN_MODEL_OPTIONS)
def test_plain_model_batch_scores_match_oracle(open_recommender, options):
    options = {"similarity": "balanced"} | options
    recommender = open_recommender(EVENTS).model("named")
    oracle = Oracle(EVENTS, EVENTS_AFTER_BUILD, **options)
    recommender.build(**options)
    insert_events(recommender, EVENTS_AFTER_BUILD)

    pairs = generate_shuffled_pairs([*range(30), 555, 556, 999], [*range(24), 777, 888])
    expected = approx_rows([(*pair, compute_plain_score(oracle, *pair)) for pair in pairs], **TOLERANCE)
    lists = recommender.recommend_all(30)
    for engine in ENGINES:
        scores = recommender.score(pairs, signals=True, engine=engine)
        assert get_nullable_rows(scores.iloc[:, :3]) == expected
        signal_sums = scores.iloc[:, 3:].sum(axis=1, skipna=False)
        assert signal_sums.tolist() == pytest.approx(scores.score.tolist(), nan_ok=True, **TOLERANCE)
        assert recommender.score(lists, engine=engine).score.tolist() == pytest.approx(lists.score.tolist(), rel=2e-7)
    parameters = {"pairs": pd.DataFrame(pairs, columns=["user_id", "item_id"])}
    query = """
        WITH test_pairs AS (FROM $pairs) SELECT user_id::INT, item_id::INT, score FROM named.score_pairs('test_pairs')
    """
    assert get_nullable_rows(recommender.sql(query, parameters)) == expected

    for item, n, repeats in ((5, 100, 0), (0, 12, 2)):
        expected = compute_expected_audience(
            oracle,
            item,
            n,
            repeats,
            get_score=lambda user, _, item=item: compute_plain_score(oracle, user, item),
            is_seen=lambda user, item=item: item in oracle.histories[user],
        )
        assert_audience(recommender, item, n, repeats, expected, "named")
    assert len(assert_batch_reasons_match_recommend(recommender, [1, 2, 7, 555], "named", repeats=1)) > 1


@pytest.mark.slow
@pytest.mark.parametrize("target", [None, "buy"])
def test_fitted_model_batch_scores_match_oracle(open_recommender, monkeypatch, target):
    rng = random.Random(0)
    events = [event._replace(kind=rng.choice(["view", "view", "buy"])) for event in SHOP_EVENTS]
    events_after_build = [event._replace(rating=None, kind="buy") for event in EVENTS_AFTER_BUILD]
    recommender = open_recommender(events)
    fit = recommender.build(k=20, target=target).fit
    insert_events(recommender, events_after_build)
    weights = dict(get_rows(recommender.sql("SELECT name, weight FROM signals")))
    oracle = FittedOracle(events, fit, events_after_build, k=20, target=target)

    pairs = generate_shuffled_pairs([0, 1, 2, 555, 556, 999], range(120))
    pair_terms = [oracle.terms(*pair) for pair in pairs]
    monkeypatch.setattr(batching, "split_by_size", lambda keys, *_: [keys[:2], keys[2:]])
    for engine in ENGINES:
        scores = recommender.score(pairs, signals=True, engine=engine)
        signal_names = scores.columns[3:]
        assert set(signal_names) == {"trend", *weights}
        expected = [
            (*pair, float(sum(terms.values())), *(float(terms.get(name, 0)) for name in signal_names))
            for pair, terms in zip(pairs, pair_terms, strict=True)
        ]
        assert get_rows(scores) == approx_rows(expected, **TOLERANCE)
    lists = recommender.recommend_all(repeats=3)
    assert recommender.score(lists).score.tolist() == pytest.approx(lists.score.tolist(), rel=2e-7)

    for item, n, repeats in ((5, 1000, 0), (40, 50, 3)):
        expected = compute_expected_audience(
            oracle.plain,
            item,
            n,
            repeats,
            get_score=lambda user, activity, item=item: sum(oracle.terms(user, item).values()) + log(activity) / 2,
            is_seen=lambda user, item=item: oracle.is_seen(user, item),
        )
        assert_audience(recommender, item, n, repeats, expected)
    assert len(assert_batch_reasons_match_recommend(recommender, [0, 1, 2, 555, 556], repeats=2)) > 1
    downweighted_lists = recommender.recommend_all(why=True, boost={"true": 0.001}, n=1)
    assert list(downweighted_lists.why) == list(recommender.recommend_all(why=True, n=1).why)


@pytest.mark.slow
def test_recommend_all_macro_matches_method(open_recommender):
    recommender = open_recommender(EVENTS)
    load_random_catalog(recommender, 0, 24)
    recommender.build(similarity="cosine", k=5)
    insert_events(recommender, EVENTS_AFTER_BUILD)
    recommender.sql("CREATE TABLE users AS SELECT unnest([7, 555, 7, NULL, 999]::DOUBLE[]) AS user_id", write=True)
    users = [7, 555, 999]
    for macro_arguments, options in (
        ("n := 15, boost := map {'price > 5': 3}", {"n": 15, "boost": {"price > 5": 3}}),
        ("'users', skip := 2, repeats := 1", {"users": users, "offset": 2, "repeats": 1}),
        (
            "[7, 555, 7, NULL, 999], item_filter := 'price > 2', exclude_items := [3], max_per := map {'brand': 2}",
            {"users": users, "where": "price > 2", "exclude": [3], "max_per": {"brand": 2}},
        ),
        (
            "['7'], category_penalty := 0.5, match := map {'brand': 'a|b'}",
            {"users": [7], "category_penalty": 0.5, "match": {"brand": ["a", "b"]}},
        ),
    ):
        macro_lists = recommender.sql(
            f"SELECT * REPLACE (user_id::INT AS user_id, item_id::INT AS item_id) FROM recommend_all({macro_arguments})"
        )
        assert get_rows(macro_lists) == approx_rows(get_rows(recommender.recommend_all(**options))) != []
    assert recommender.sql("FROM recommend_all([])").empty


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_score_and_audience_with_unknown_ids(open_recommender, caplog, engine):
    recommender = open_recommender(parse_clicks(u1="A B", u2="A B C", u3="A"), engine=engine)
    recommender.load_items(pd.DataFrame({"item_id": ["new"], "title": ["Unsold"]}))
    recommender.build(similarity="cooccurrence")
    assert get_nullable_rows(recommender.score([("u1", "Z"), ("nobody", "B"), ("u1", "new")], signals=True)) == [
        ("u1", "Z", None, None, None),
        ("nobody", "B", -2, 0, -2),
        ("u1", "new", None, None, None),
    ]
    assert "1 of the users are unknown" in caplog.text
    assert "2 of the pairs have no score" in caplog.text
    assert recommender.score([("u1", "Z")]).score.isna().all()
    assert list(recommender.score([]).columns) == ["user_id", "item_id", "score"]
    assert list(recommender.audience("new").user_id) == ["u2", "u1", "u3"]
    assert "its audience is the most active users" in caplog.text
    assert recommender.audience("Z").empty
    assert "its audience is empty" in caplog.text


def test_invalid_batch_arguments_error(open_recommender, tmp_path):
    recommender = open_recommender(EVENTS)
    recommender.build(similarity="cosine")
    for call, expected_message in (
        (lambda: recommender.score([(1, 2, 3)]), r"each pair as \(user, item\)"),
        (lambda: recommender.score([(1, None)]), "expected one id"),
        (lambda: recommender.score(pd.DataFrame({"user_id": [1]})), "item"),
        (lambda: recommender.score([(1, 2)], out=tmp_path / "scores.txt"), "must end in"),
        (lambda: recommender.score([(1, 2)], where="true"), "no option"),
        (lambda: recommender.audience(None), "Specify item"),
        (lambda: recommender.audience(1, n=0), "from 1"),
        (lambda: recommender.audience(1, repeats=-1), "from 0"),
        (lambda: recommender.export("neighbors", tmp_path / "neighbors.csv", why=True), "why applies only to"),
    ):
        with pytest.raises((OptionError, InputError), match=expected_message):
            call()
    recommender.build(similarity="msd", scoring="mean", neighborhood="rated")
    for call in (lambda: recommender.score([(1, 2)]), lambda: recommender.audience(1)):
        with pytest.raises(OptionError, match="only predicts ratings"):
            call()

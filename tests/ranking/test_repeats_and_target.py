"""Lists that may contain items from the user's history: repeats, and items without a --target event yet."""

import random
from datetime import timedelta

import pytest

from itemcf_db import OptionError
from tests.helpers.events import (
    DAY,
    ENGINES,
    START,
    approx_rows,
    events_to_frame,
    generate_shop_events,
    get_rows,
    insert_events,
    load_random_catalog,
)
from tests.ranking.kernels.test_index import RULES
from tests.reference.fitted_score import FittedOracle
from tests.reference.oracle import Event


def generate_repeat_purchases(seed):
    """Generate shop events in which half of the purchases repeat an earlier purchase of the same user."""
    rng = random.Random(seed)
    purchases_by_user = {}
    events = []
    for event in generate_shop_events(seed, 4000, users=150):
        purchases = purchases_by_user.setdefault(event.user, [])
        item = rng.choice(purchases) if purchases and rng.random() < 0.5 else event.item
        purchases.append(item)
        events.append(event._replace(item=item))
    return events


def generate_funnel_events(seed, timed=True):
    """Generate views, of which 20% lead to a cart. 70% of the carts and 5% of the other views lead to a purchase."""
    rng = random.Random(seed)
    events = []
    for view in generate_shop_events(seed, 4000, users=200):
        has_cart = rng.random() < 0.2
        has_purchase = rng.random() < (0.7 if has_cart else 0.05)
        purchase_delay = timedelta(seconds=rng.randint(60, 400_000))
        events.append(view._replace(kind="view"))
        if has_cart:
            events.append(view._replace(kind="cart", time=view.time + timedelta(seconds=30)))
        if has_purchase:
            events.append(view._replace(kind="buy", time=view.time + purchase_delay))
    return [event if timed else event._replace(time=None) for event in events if event.time < START + 60 * DAY]


def assert_engines_agree(recommender, users):
    rng = random.Random(0)
    load_random_catalog(recommender, 0, 125)
    for _ in range(20):
        request = {name: rng.choice(values) for name, values in RULES.items()}
        request |= {"user": rng.choice(users), "items": rng.choice([None, None, [1, 2, 3]])}
        request |= {"n": rng.choice([3, 12, 200]), "repeats": rng.choice([0, 1, 4, 200])}
        index_rows = recommender.top_items(**request)
        assert index_rows == approx_rows(recommender.top_items(engine="sql", **request), rel=1e-6, abs=1e-6)


@pytest.mark.slow
def test_repeats_and_unseen_items_rank_by_same_score(open_recommender):
    events = generate_repeat_purchases(0)
    events_after_build = [Event(1, 3), Event(1, 3)]
    recommender = open_recommender(events)
    report = recommender.build(k=20)
    assert "Lists include those only with --repeats" in str(report)
    assert report.fit.weights["habit"] + report.fit.weights.get("share", 0) > 0.1
    insert_events(recommender, events_after_build)
    oracle = FittedOracle(events, report.fit, events_after_build, k=20)
    origin_sequences = set()
    for engine in ENGINES:
        for repeat_quota in (0, 2, 10):
            all_lists = recommender.recommend_all(repeats=repeat_quota, engine=engine)
            for user in range(4):
                user_list = all_lists[all_lists.user_id == user]
                expected = approx_rows(oracle.recommend(user, repeats=repeat_quota), rel=1e-5)
                assert get_rows(user_list, "item_id score") == expected
                assert list(user_list.origin == "repeat") == [oracle.is_seen(user, item) for item in user_list.item_id]
            origin_sequences |= set(all_lists.groupby("user_id").origin.agg(tuple))
    assert {sequence.count("repeat") for sequence in origin_sequences} >= {0, 2, 10}
    top_repeat = next(row for row in recommender.top_items(1, repeats=10) if row.origin == "repeat")
    signal_totals = recommender.explain(1, top_repeat.item_id, repeats=10).groupby("signal").contribution.sum()
    assert signal_totals.to_dict() == pytest.approx(oracle.terms(1, top_repeat.item_id), rel=1e-5)
    assert list(recommender.explain(1, top_repeat.item_id).reason) == ["seen"]
    assert_engines_agree(recommender, [1, 2, 999])


@pytest.mark.slow
def test_evaluate_suggests_repeats_and_model_beats_repeat_baseline(open_recommender, caplog):
    recommender = open_recommender(generate_repeat_purchases(1))
    recommender.evaluate(similarity="balanced")
    assert "add --repeats 10" in caplog.text
    caplog.clear()
    results = recommender.evaluate(repeats=10, metric="precision").set_index("name")
    assert results.precision["model"] > results.precision["repeat"]
    assert "--repeats 5" not in caplog.text


@pytest.mark.slow
def test_evaluate_suggests_fit_for_matching_split(open_recommender, caplog):
    recommender = open_recommender(generate_shop_events(0, 120))
    recommender.evaluate()
    recommender.evaluate(replay="all")
    recommender.evaluate(split="last", similarity="cosine")
    assert "measures a different task" not in caplog.text
    recommender.evaluate(split="last")
    assert "Try --fit-for last" in caplog.text


@pytest.mark.slow
def test_evaluate_reports_known_and_cold_users_separately(open_recommender, caplog):
    sessions = [
        event._replace(user=f"{event.user} {(event.time - START).days // 9}") for event in generate_shop_events(0)
    ]
    recommender = open_recommender(sessions)
    all_users = recommender.evaluate(similarity="cosine", cold=True).iloc[0]
    known_users = recommender.evaluate(similarity="cosine", cold=False).iloc[0]
    assert caplog.text.count("--replay visit or --split last") == 1
    assert all_users.for_known == pytest.approx(known_users.ndcg)
    cold_share = all_users.users_cold / all_users.users_tested
    assert all_users.ndcg == pytest.approx(cold_share * all_users.for_cold + (1 - cold_share) * all_users.for_known)


@pytest.mark.slow
@pytest.mark.parametrize("timed", [True, False])
def test_only_target_event_marks_item_seen(open_recommender, timed):
    events = generate_funnel_events(0, timed)
    events_after_build = [Event(1, 8, kind="cart"), Event(2, 6, kind="buy"), Event(2, 7, kind="other")]
    recommender = open_recommender(events)
    fit = recommender.build(target="buy", k=20).fit
    assert fit.weights["own cart"] > 0.3
    insert_events(recommender, events_after_build)
    oracle = FittedOracle(events, fit, events_after_build, k=20, target="buy")
    for user in range(4):
        for engine in ENGINES:
            user_list = recommender.recommend(user, engine=engine, repeats=user % 2)
            expected = approx_rows(oracle.recommend(user, repeats=user % 2), rel=1e-5)
            assert get_rows(user_list, "item_id score") == expected
    explanation = recommender.explain(1, 8)
    signal_totals = explanation.groupby("signal").contribution.sum()
    assert signal_totals.to_dict() == pytest.approx(oracle.terms(1, 8), rel=1e-5)
    assert "own events" in set(explanation.reason)
    assert list(recommender.explain(2, 6).reason) == ["seen"]
    reasons = recommender.recommend(1, n=60, why=True).set_index("item_id").why
    assert reasons[8] == "because you showed interest in it"
    assert 8 not in set(recommender.recommend(1, n=60, items=[8]).item_id)
    assert_engines_agree(recommender, [1, 2, 999])


@pytest.mark.slow
@pytest.mark.parametrize("by", ["item", "user"])
def test_plain_model_with_target_excludes_only_target_items(open_recommender, by):
    events = generate_funnel_events(1)[:900]
    recommender = open_recommender(events)
    recommender.build(similarity="cosine", target="buy", by=by)
    pairs = {kind: {(event.user, event.item) for event in events if event.kind == kind} for kind in ("view", "buy")}
    sql_lists = recommender.recommend_all(200, engine="sql")
    assert get_rows(sql_lists) == approx_rows(get_rows(recommender.recommend_all(200, engine="compiled")))
    listed_pairs = set(get_rows(sql_lists, "user_id item_id"))
    assert listed_pairs & (pairs["view"] | pairs["buy"]) == pairs["view"] - pairs["buy"]


@pytest.mark.slow
@pytest.mark.parametrize("split", [{"horizon": "3d"}, {"split": "random"}])
def test_evaluate_compares_target_model_with_interest_baseline(open_recommender, split):
    recommender = open_recommender(generate_funnel_events(2, timed="horizon" in split))
    results = recommender.evaluate(target="buy", **split).set_index("name")
    assert results.best_baseline["model"] == "interest"
    assert results.gain_high["model"] > 0
    assert results.recall["interest"] > 1.3 * results.recall["popular"]
    assert "--target buy" in results.settings["model"]


@pytest.mark.slow
def test_split_last_predicts_target_from_earlier_events(open_recommender):
    steps = [("buy", 1), ("view", 2), ("buy", 2), ("cart", 3), ("view", 4)]
    events = [Event("a", item, None, START + day * DAY, kind) for day, (kind, item) in enumerate(steps)]
    recommender = open_recommender(events)
    results = recommender.evaluate(target="buy", split="last", similarity="cosine").set_index("name")
    assert results.mrr["interest"] == 1


@pytest.mark.slow
def test_interest_baseline_ranks_carts_before_views(open_recommender):
    kinds_by_item = {1: ["view", "view"], 2: ["view", "cart"], 3: ["view"], 4: ["view", "cart", "buy"], 5: ["view"]}
    events = [Event("a", item, kind=kind) for item, kinds in kinds_by_item.items() for kind in kinds]
    recommender = open_recommender([*events, *(Event(f"other {number}", 9, kind="buy") for number in range(3))])
    ranks = {}
    for item in (1, 2, 3, 4, 5, 9):
        results = recommender.evaluate(target="buy", similarity="cosine", test=events_to_frame([Event("a", item)]))
        mrr = results.set_index("name").mrr["interest"]
        ranks[item] = round(1 / mrr) if mrr else 0
    # Item 4 has no purchase in the training data once that purchase is held out.
    assert ranks == {2: 1, 1: 2, 5: 3, 3: 4, 9: 5, 4: 1}


@pytest.mark.slow
def test_tune_and_evaluate_inherit_target(open_recommender):
    recommender = open_recommender(generate_funnel_events(3)[:2500])
    recommender.build(similarity="cosine", target="buy")
    assert "interest" in set(recommender.evaluate().name)
    assert all("--target buy" in settings for settings in recommender.tune(trials=4).settings)


def test_unknown_target_event_error(open_recommender):
    recommender = open_recommender(generate_funnel_events(0)[:50])
    for call in (recommender.build, recommender.evaluate):
        with pytest.raises(OptionError, match="Did you mean buy"):
            call(target="Buy")


@pytest.mark.slow
def test_retailrocket_purchase_recall(open_recommender, datasets):
    recommender = open_recommender()
    recommender.load_clicks(datasets / "retailrocket/events.csv")
    results = recommender.evaluate(target="transaction", train_share=0.7).set_index("name")
    assert results.recall["model"] > 0.89
    assert results.ndcg["model"] > results.ndcg["interest"]

"""The fit for the next step of a session, and with --fit-for last for the end of each user's log."""

import random
from datetime import timedelta

import pandas as pd
import pytest

from itemcf_db import OptionError
from tests.helpers.events import (
    DAY,
    ENGINES,
    START,
    approx_rows,
    generate_order_events,
    generate_shop_events,
    get_rows,
    insert_events,
)
from tests.ranking.test_batch_scoring import assert_batch_reasons_match_recommend
from tests.reference.fitted_score import FittedOracle
from tests.reference.oracle import Event

ITEM_COUNT = 80


def generate_news_events(session_count=1200):
    """Each day has its own articles, and half of a session's steps follow a fixed link from the previous article."""
    generator = random.Random(0)
    events = []
    seen_pairs = set()
    for time in sorted(START + generator.random() * 20 * DAY for _ in range(session_count)):
        user = generator.randrange(500)
        item = None
        for step in range(generator.randint(2, 4)):
            daily_item = generator.choice(random.Random((time - START).days).sample(range(ITEM_COUNT), 10))
            item = (7 * item + 3) % ITEM_COUNT if step and generator.random() < 0.5 else daily_item
            if (user, item) not in seen_pairs:
                seen_pairs.add((user, item))
                events.append(Event(user, item, None, time.replace(microsecond=0) + timedelta(minutes=step)))
    return sorted(events, key=lambda event: event.time)


EVENTS = generate_news_events()
POST_BUILD_EVENTS = [Event(1, 3), Event(2, 777), Event(555, 2)]


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("fit_for", "signals"), [("returns", {"adjacent", "fresh"}), ("last", {"moment"})])
def test_lists_and_signal_terms_match_oracle(open_recommender, engine, fit_for, signals):
    rec = open_recommender(EVENTS, engine=engine)
    fit = rec.build(k=20, fit_for=fit_for, trend_half_life="12h").fit
    assert fit.half_life == 12 * 3600
    assert min(fit.session_weights[name] for name in signals) > 0.1
    insert_events(rec, POST_BUILD_EVENTS)
    oracle = FittedOracle(EVENTS, fit, POST_BUILD_EVENTS, k=20, for_last=fit_for == "last")
    all_lists = rec.recommend_all()
    assert rec.score(all_lists).score.tolist() == pytest.approx(all_lists.score.tolist(), rel=1e-6)
    assert_batch_reasons_match_recommend(rec, sorted([EVENTS[0].user, EVENTS[-1].user]))
    for user in (EVENTS[0].user, EVENTS[-1].user, 1, 2, 555):
        expected = approx_rows(oracle.recommend(user), rel=1e-5)
        assert get_rows(rec.recommend(user), "item_id score") == expected
        assert get_rows(all_lists[all_lists.user_id == user], "item_id score") == expected
        item = oracle.recommend(user)[0][0]
        contributions = rec.explain(user, item).groupby("signal").contribution.sum()
        terms = {name: term for name, term in oracle.terms(user, item).items() if abs(term) > 1e-6}
        assert contributions[contributions.abs() > 1e-6].to_dict() == pytest.approx(terms, rel=1e-5)
        for session_items in (None, [5, 9]):
            assert rec.top_items(user, items=session_items) == approx_rows(
                rec.top_items(user, items=session_items, engine="sql"), rel=1e-5
            )


@pytest.mark.slow
def test_tune_tries_fit_for_last_on_last_split(open_recommender):
    trials = open_recommender(EVENTS).tune(trials=4, split="last").set_index("trial")
    assert "--fit-for last" in trials.settings[4]
    assert trials.score[4] > 1.05 * trials.score[1]


@pytest.mark.slow
def test_fit_for_visits_equals_default(open_recommender):
    rec = open_recommender(EVENTS)
    assert rec.build().fit == rec.build(fit_for="visits").fit


@pytest.mark.slow
@pytest.mark.parametrize("time", [None, START])
def test_load_order_replaces_missing_or_equal_timestamps(open_recommender, time):
    rec = open_recommender([event._replace(time=time) for event in EVENTS])
    fit = rec.build(fit_for="last").fit
    assert fit.fitted > 2 * fit.baseline_ndcg
    for item in (4, 11, 30):
        assert rec.recommend(items=[1, 2, item]).item_id[0] == (7 * item + 3) % ITEM_COUNT


@pytest.mark.slow
def test_undated_basket_is_one_step(open_recommender):
    rows = pd.DataFrame([event[:2] for event in generate_order_events(0)], columns=["user_id", "item_id"])
    rows["basket_id"] = pd.factorize(pd.Series([event.time for event in generate_order_events(0)]))[0]
    is_later = rows["basket_id"] > 0.95 * rows["basket_id"].max()
    lists = []
    for ordered_rows in (rows, rows[::-1].sort_values("basket_id", kind="stable")):
        rec = open_recommender()
        rec.load_clicks(ordered_rows[~is_later[ordered_rows.index]])
        assert rec.build(fit_for="last").fit.is_personal
        rec.load_clicks(ordered_rows[is_later[ordered_rows.index]])
        lists.append(get_rows(rec.recommend_all(repeats=5)))
    assert lists[0] == approx_rows(lists[1], rel=1e-5)


@pytest.mark.parametrize("option", [{"fit_for": "visits"}, {"trend_half_life": "1h"}])
def test_fit_options_require_timestamps_and_auto(open_recommender, option):
    rec = open_recommender(generate_shop_events(0, 200, timed=False))
    with pytest.raises(OptionError, match="require timestamps"):
        rec.build(**option)
    with pytest.raises(OptionError, match="gives a plain model"):
        rec.build(similarity="cosine", **option)

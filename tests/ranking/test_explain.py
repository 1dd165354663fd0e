"""`explain` lists the actual contributions to a score, and they sum to it."""

import pytest

from tests.helpers.events import DAY, generate_events, get_list_rows, get_rows, parse_clicks
from tests.reference.oracle import Oracle

EVENTS = generate_events(3, 320, rated=0.7)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"history_decay": 0.5, "half_life": 9 * DAY},
        {"by": "user"},
        {"k": 1, "hot_weight": 2},
        {"similarity": "msd", "scoring": "mean", "history_decay": 0.7},
        {"similarity": "msd", "scoring": "centered", "neighborhood": "target", "k": 6, "hot_weight": 1},
        {"similarity": "msd", "scoring": "centered", "by": "user"},
        {"similarity": "msd", "scoring": "baseline"},
    ],
)
def test_contributions_sum_to_score(open_recommender, options):
    recommender = open_recommender(EVENTS)
    oracle = Oracle(EVENTS, **options)
    recommender.build(**options)
    rows = get_list_rows(recommender.recommend(2, n=20, repeats=1))
    top_item_by_origin = {origin: (item, score) for item, score, origin in reversed(rows) if score > 0}
    assert top_item_by_origin.keys() >= ({"cf", "repeat", "hot"} if options.get("k") == 1 else {"cf", "repeat"})
    for origin, (item, score) in top_item_by_origin.items():
        explanation = recommender.explain(2, item, repeats=1)
        assert explanation["contribution"].sum() == pytest.approx(score)
        expected_sources = oracle.votes(2, oracle.histories[2], item) if origin == "cf" else {}
        assert set(explanation[f"{oracle.by}_id"].dropna()) == set(expected_sources)


@pytest.mark.parametrize(
    ("item", "rules", "reason"),
    [
        ("A", {}, "seen"),
        ("C", {"exclude": ["C"]}, "ruled out"),
        ("C", {"where": "item_id <> 'C'"}, "ruled out"),
        ("D", {}, "no evidence"),
        ("unheard of", {}, "no evidence"),
    ],
)
def test_unlisted_item_has_single_reason(open_recommender, item, rules, reason):
    recommender = open_recommender(parse_clicks(u1="A B", u2="A B C", u3="D"))
    recommender.build()
    explanation = recommender.explain("u1", item, **rules)
    assert explanation["reason"].tolist() == [reason]
    assert explanation["contribution"].isna().all()


def test_why_names_largest_contribution(open_recommender):
    recommender = open_recommender(parse_clicks(u1="A B", u2="A B C", u3="A", u4="D"))
    recommender.build(similarity="cooccurrence")
    reasons = get_rows(recommender.recommend("u1", why=True), "item_id why")
    assert reasons == [("C", "because you liked B"), ("D", "because it is popular")]

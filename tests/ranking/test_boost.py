"""--boost under a fitted score, in `explain` and in `evaluate`. test_rules.py covers it under a plain model."""

from math import log

import pytest

from itemcf_db import OptionError, QueryError
from tests.helpers.events import (
    ENGINES,
    approx_rows,
    generate_events,
    generate_shop_events,
    get_rows,
    load_random_catalog,
    parse_clicks,
)
from tests.reference.fitted_score import FittedOracle
from tests.reference.list_rules import get_boost_factor
from tests.reference.oracle import to_float32

BOOST = {"price > 2": 0.4, "brand IS DISTINCT FROM 'a'": 3}


@pytest.mark.slow
def test_boost_adds_log_factor_to_fitted_score(open_recommender):
    events = generate_shop_events(0)
    recommender = open_recommender(events)
    catalog = load_random_catalog(recommender, 0, 120)
    fit = recommender.build(k=20).fit
    oracle = FittedOracle(events, fit, k=20)
    for user in (1, 2, 999):
        log_factors = {item: log(get_boost_factor(catalog.get(item, {}), BOOST)) for item in range(120)}
        scores = [(item, to_float32(score + log_factors[item])) for item, score in oracle.recommend(user, 120)]
        expected = sorted(scores, key=lambda row: (-row[1], oracle.plain.tie(row[0])))[:10]
        assert [item for item, _ in expected] != [item for item, _ in scores[:10]]
        for engine in ENGINES:
            boosted_list = recommender.recommend(user, boost=BOOST, engine=engine)
            assert get_rows(boosted_list, "item_id score") == approx_rows(expected, rel=1e-5)
        item, score = next(row for row in expected if log_factors[row[0]])
        contributions = recommender.explain(user, item, boost=BOOST).groupby("reason").contribution.sum()
        assert (contributions["boost"], contributions.sum()) == pytest.approx((log_factors[item], score), rel=1e-5)


@pytest.mark.slow
def test_boosted_contributions_sum_to_plain_score(open_recommender):
    recommender = open_recommender(generate_events(0, rated=0))
    load_random_catalog(recommender, 0, 24)
    recommender.build(similarity="cosine", hot_weight=0.3)
    recommendations = recommender.top_items(1, 8, boost=BOOST, repeats=3)
    assert {row.origin for row in recommendations} >= {"repeat", "cf"}
    for row in recommendations:
        explanation = recommender.explain(1, row.item_id, boost=BOOST, repeats=3)
        assert explanation.contribution.sum() == pytest.approx(row.score, 1e-6)
    assert list(recommender.explain(1, recommendations[0].item_id, boost={"true": 2}).reason) == ["seen"]


@pytest.mark.slow
def test_evaluate_reports_metric_without_boost(open_recommender):
    recommender = open_recommender(generate_shop_events(0))
    load_random_catalog(recommender, 0, 120)
    unboosted = recommender.evaluate(similarity="cosine", boost={}).set_index("name")
    boosted = recommender.evaluate(similarity="cosine", boost={"price > 7": 50}).set_index("name")
    assert boosted.ndcg["model without boost"] == pytest.approx(unboosted.ndcg["model"])
    change = boosted.ndcg["model"] / unboosted.ndcg["model"] - 1
    assert abs(change) > 0.05
    assert (
        f"Without boost it has {unboosted.ndcg['model']:.4f}, so that rule changes it by {change:+.1%}"
        in boosted.verdict["model"]
    )
    assert boosted.best_baseline["model"] in ("popular", "trending", "random")
    assert "--boost 'price > 7' 50" in boosted.split["model"]


def test_boost_tracks_catalog_updates_and_rejects_invalid_values(open_recommender):
    recommender = open_recommender(parse_clicks(u1="A B C", u2="A"))
    recommender.sql("INSERT INTO items (item_id, title) VALUES ('B', 'promoted'), ('C', 'other')", write=True)
    recommender.build(similarity="cosine")
    for expected_top_item in "BC":
        assert recommender.top_items("u2", boost={"title = 'promoted'": 2})[0].item_id == expected_top_item
        recommender.sql("UPDATE items SET title = if(item_id = 'C', 'promoted', 'other')", write=True)
    for boost, expected_message in (
        ({"true": 0}, "expected a number from"),
        ({"true": "much"}, "expected a number from"),
        ("true", "each condition with its factor"),
        ([("true", 2), ("true", 3)], "each condition once"),
        ({"brnd = 1": 2}, "^boost must be valid SQL over the columns of `items`.*brnd"),
    ):
        with pytest.raises(OptionError, match=expected_message):
            recommender.top_items("u2", boost=boost)
    with pytest.raises(QueryError, match="factor of a boost"):
        recommender.sql("FROM recommend('u2', boost := MAP {'true': -1})")

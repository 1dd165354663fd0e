"""Floating-point error in a centered value is not a similarity, and a small real deviation still is."""

import pandas as pd
import pytest

from tests.helpers.events import ENGINES, approx_rows, fetch_neighbors, generate_events
from tests.reference.oracle import Event

CENTERED_MEASURES = ["pearson", "adjusted_cosine", "pearson_baseline"]
VARIED_RATINGS = [1, 3, 5, 2, 4, 5, 1]


def build_neighbors(rec, **options):
    """Return the stored neighbors, after asserting that both engines agree on them."""
    results = []
    for engine in ENGINES:
        assert rec.build(engine=engine, **options).engine == engine
        results.append(fetch_neighbors(rec, options.get("by", "item")))
    assert results[0] == approx_rows(results[1])
    return results[0]


def build_pairs(rec, **options):
    return {row[:2] for row in build_neighbors(rec, **options)}


def make_events(*item_ratings):
    return [
        Event(user, item, rating) for item, ratings in enumerate(item_ratings) for user, rating in enumerate(ratings)
    ]


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1, -1, 1e-12, 1e9 / 7])
@pytest.mark.parametrize("constant", [3.3, 0.1])
def test_pearson_gives_constant_item_no_neighbors(open_recommender, constant, scale):
    events = make_events([constant] * 7, [*VARIED_RATINGS, 5], VARIED_RATINGS)
    rec = open_recommender([event._replace(rating=event.rating * scale) for event in events])
    assert build_pairs(rec, similarity="pearson") == {(1, 2), (2, 1)}


@pytest.mark.slow
def test_pearson_by_user_gives_constant_user_no_neighbors(open_recommender):
    events = make_events([3.3] * 7, [*VARIED_RATINGS, 5], VARIED_RATINGS)
    rec = open_recommender([Event(event.item, event.user, event.rating) for event in events])
    assert build_pairs(rec, similarity="pearson", by="user") == {(1, 2), (2, 1)}


@pytest.mark.parametrize("ratings", [(0.2, 0.1, 0.3), (0, 0.1, 0.2, -0.3), (0, -0.1, -0.2, 0.3)])
def test_pearson_ignores_co_rater_at_item_mean(open_recommender, ratings):
    """Only user 0 rates item 0 and another item, and that rating equals the mean of item 0."""
    others = [Event(0, 1, 1), Event(9, 1, -1), Event(0, 2, -1), Event(9, 2, 1), Event(0, 3, 1), Event(9, 3, -1)]
    assert build_pairs(open_recommender(make_events(ratings) + others), similarity="pearson") == {(1, 3), (3, 1)}


@pytest.mark.slow
@pytest.mark.parametrize("ratings", [(3.3,) * 7, (0.1,) * 3, (0.2, 0.1, 0.3), (0, 0.1, 0.2, -0.3)])
def test_adjusted_cosine_ignores_rating_at_user_mean(open_recommender, ratings):
    rec = open_recommender(make_events(*([rating] * 3 for rating in ratings)))
    assert [pair for pair in build_pairs(rec, similarity="adjusted_cosine") if 0 in pair] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "rating", "user_count"),
    [(name, *case) for name in CENTERED_MEASURES for case in [(3.3, 7), (0.7, 200_000)]],
)
def test_equal_ratings_give_no_neighbors(open_recommender, name, rating, user_count):
    rec = open_recommender()
    pairs = pd.MultiIndex.from_product([range(user_count), range(3)], names=["user_id", "item_id"])
    rec.load_ratings(pairs.to_frame(index=False).assign(rating=rating))
    assert build_neighbors(rec, similarity=name) == []


@pytest.mark.slow
@pytest.mark.parametrize("name", CENTERED_MEASURES)
@pytest.mark.parametrize(("offset", "scale"), [(0, 1e-15), (3.3, 1e-7), (1e7, 1)])
def test_small_real_variance_keeps_similarities(open_recommender, name, offset, scale):
    events = generate_events(1)
    expected = {row[:2]: row[3] for row in build_neighbors(open_recommender(events), similarity=name)}
    rec = open_recommender([event._replace(rating=offset + scale * event.rating) for event in events])
    actual = {row[:2]: row[3] for row in build_neighbors(rec, similarity=name)}
    assert len(expected) > 50
    zeros = dict.fromkeys(expected | actual, 0)
    assert zeros | actual == pytest.approx(zeros | expected, abs=1e-6)

"""A build that loses most of the old model's events or neighbors is refused by default."""

import pytest

from itemcf_db import CheckError
from tests.helpers.events import fetch_neighbors, generate_shop_events, insert_events

pytestmark = pytest.mark.slow

DELETE_MOST = "DELETE FROM clicks WHERE rowid >= 40"
SPLIT_USERS = "UPDATE clicks SET user_id = 'visitor' || rowid"


@pytest.fixture
def rec(open_recommender):
    rec = open_recommender(generate_shop_events(0, count=2000))
    rec.build(similarity="cosine")
    return rec


@pytest.mark.parametrize("damage", [DELETE_MOST, SPLIT_USERS])
@pytest.mark.parametrize("options", [{}, {"k": 90}, {"similarity": "jaccard"}, {"check": True}])
def test_collapsed_model_is_refused(rec, damage, options):
    expected = fetch_neighbors(rec)
    rec.sql(damage, write=True)
    with pytest.raises(CheckError, match=r"collapsed.*check=False"):
        rec.build(**options)
    assert fetch_neighbors(rec) == expected
    assert rec.sql("FROM builds")["status"].tolist() == ["ok", "refused"]


def test_no_check_publishes_collapsed_model(rec):
    rec.sql(DELETE_MOST, write=True)
    assert rec.build(check=False).events == 40
    rec.build()
    assert rec.sql("FROM builds")["status"].tolist() == ["ok", "warned", "ok"]


@pytest.mark.parametrize("options", [{"k": 2}, {"min_support": 50}, {"train_window": "1d"}, {"similarity": "none"}])
def test_fewer_neighbors_from_settings_is_not_collapse(rec, options):
    old_count = len(fetch_neighbors(rec))
    report = rec.build(**options)
    assert report.neighbors < old_count / 2
    assert report.problems == []


def test_deleted_impressions_are_not_collapse(rec):
    insert_events(rec, [event._replace(kind="impression") for event in generate_shop_events(1, count=3000)])
    rec.build()
    rec.sql("DELETE FROM clicks WHERE event = 'impression'", write=True)
    assert rec.build().problems == []


def test_tune_refuses_collapsed_model(rec):
    expected = fetch_neighbors(rec)
    rec.sql("DELETE FROM clicks WHERE user_id::INTEGER >= 60", write=True)
    with pytest.raises(CheckError, match="collapsed"):
        rec.tune(similarity="cosine", trials=1)
    assert fetch_neighbors(rec) == expected
    rec.tune(similarity="cosine", trials=1, check=False)
    assert fetch_neighbors(rec) != expected

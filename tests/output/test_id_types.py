"""The events determine the type of item ids. A catalog item with a non-integer id keeps that id unchanged."""

import pandas as pd
import pytest

from itemcf_db import Recommender
from tests.helpers.events import ENGINES, events_to_frame, generate_events

pytestmark = pytest.mark.slow

TEXT_IDS = {"GIFT", "007", "99999999999999999999"}


@pytest.fixture(params=ENGINES)
def recommender(request):
    with Recommender(engine=request.param) as recommender:
        recommender.load_clicks(events_to_frame(generate_events(0, count=100, items=8, rated=0)))
        item_ids = [*map(str, range(8)), *sorted(TEXT_IDS)]
        titles = [f"{('red', 'blue')[index % 2]} mug {('small', 'large', 'tall')[index % 3]}" for index in range(11)]
        recommender.load_items(pd.DataFrame({"item_id": item_ids, "title": titles}))
        recommender.build(similarity="cosine", text_neighbors=True)
        yield recommender


def test_catalog_text_id_keeps_integer_type(recommender):
    recommender.export("recommendations", "lists.parquet")
    for frame in (
        recommender.recommend(1),
        recommender.similar(1, n=2),
        recommender.recommend_all(),
        pd.read_parquet("lists.parquet"),
    ):
        assert frame["item_id"].dtype == "int64"


def test_listed_text_id_stays_exact(recommender):
    for item_ids in (
        recommender.recommend(items=[0, 1, 2], n=20, new=10)["item_id"].tolist(),
        [row.item_id for row in recommender.top_items(items=[0, 1, 2], n=20, new=10)],
        recommender.recommend_all(n=20, new=10)["item_id"].tolist(),
    ):
        assert {item_id for item_id in item_ids if not isinstance(item_id, int)} == TEXT_IDS
        assert set(item_ids) - TEXT_IDS <= set(range(8))
    assert set(recommender.similar(1, n=20, new=10)["item_id"]) & TEXT_IDS


@pytest.mark.parametrize("kind", ["recommendations", "neighbors"])
@pytest.mark.parametrize("similarity", ["cosine", "text"])
def test_export_keeps_text_ids(recommender, kind, similarity):
    recommender.build(similarity=similarity, text_neighbors=True)
    recommender.export(kind, "rows.parquet", n=20, new=10 if similarity == "cosine" else 0)
    assert set(pd.read_parquet("rows.parquet")["item_id"]) >= TEXT_IDS

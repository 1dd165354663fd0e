"""`source.COLUMN` in the `where` of `similar` and `export neighbors` is a column of the query item."""

import pandas as pd
import pytest

from itemcf_db import OptionError
from tests.helpers.events import ENGINES, generate_events, get_rows, load_random_catalog, parse_clicks

ITEM_COUNT = 30
CONDITION = "price > source.price"


@pytest.fixture
def shop(open_recommender, tmp_path):
    recommender = open_recommender(parse_clicks(u1="A B C D"), tmp_path / "shop.duckdb")
    catalog = {
        "item_id": [*"ABCEF"],
        "title": ["red cup", "plate", "fork", "red mug", "red bowl"],
        "price": [2, 1, 3, 4, 1],
        "source": ["web", "web", "source.x", "web", "web"],
    }
    recommender.load_items(pd.DataFrame(catalog))
    recommender.build(similarity="cosine", text_neighbors=True)
    return recommender


@pytest.mark.slow
def test_neighbors_and_export_match_filtered_ranking(open_recommender):
    recommender = open_recommender(generate_events(0, 400, items=ITEM_COUNT, rated=0))
    prices = {item: columns["price"] for item, columns in load_random_catalog(recommender, 0, ITEM_COUNT).items()}
    recommender.build(similarity="cosine")
    recommender.export("neighbors", "all.csv")
    recommender.export("neighbors", "filtered.csv", 3, where=CONDITION)
    ranking = pd.read_csv("all.csv")
    expected = ranking[ranking["neighbor_id"].map(prices) > ranking["item_id"].map(prices)].groupby("item_id").head(3)
    assert (
        get_rows(pd.read_csv("filtered.csv"), "item_id neighbor_id") == get_rows(expected, "item_id neighbor_id") != []
    )
    for item in range(8):
        for engine in ENGINES:
            neighbors = recommender.similar(item, n=3, where=CONDITION, engine=engine)
            assert neighbors["item_id"].tolist() == expected[expected["item_id"] == item]["neighbor_id"].tolist()


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_condition_covers_text_neighbors_and_column_named_source(shop, engine):
    def list_neighbors(where, item="A", **rules):
        return "".join(shop.similar(item, where=where, engine=engine, **rules)["item_id"])

    assert list_neighbors(CONDITION) == "CE"
    assert list_neighbors(CONDITION, n=1, new=1) == "E"
    assert list_neighbors(CONDITION, item="D") == ""  # D is not in the catalog.
    assert list_neighbors('price > "SOURCE".price AND source = source.source -- it\'s a comment') == "E"
    assert list_neighbors("source = 'source.x'") == "C"


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_source_outside_neighbors_error(shop, engine):
    shop.similar("A", where=CONDITION, engine=engine)  # The index now has cached rules for this condition.
    with pytest.raises(OptionError, match="`source` exists only in"):
        shop.recommend("u1", where=CONDITION, engine=engine)
    with pytest.raises(OptionError, match="`source` exists only in"):
        shop.export("recommendations", "lists.csv", where=CONDITION, engine=engine)
    with pytest.raises(OptionError, match="cost"):
        shop.similar("A", where="price > source.cost", engine=engine)

"""An item that was removed from the catalog is excluded from all lists until it is loaded again."""

import duckdb
import pandas as pd
import pytest
from fastapi.testclient import TestClient

from itemcf_db import Recommender
from itemcf_db.server.app import create_app
from itemcf_db.server.routes import Routes
from tests.helpers.events import ENGINES, generate_events, get_rows, parse_clicks

pytestmark = pytest.mark.slow

CATALOG = pd.DataFrame({"item_id": [*"ABCD"], "title": ["red mug", "red cup", "blue cup", "blue mug"]})


@pytest.fixture
def recommender(open_recommender, tmp_path):
    """E has events, and was never in the catalog."""
    instance = open_recommender(parse_clicks(u1="A B C", u2="A B D", u3="A B E", u4="A"), tmp_path / "shop.duckdb")
    instance.load_items(CATALOG)
    instance.build(similarity="cosine", text_neighbors=True)
    return instance


def get_listed_items(recommender, output_directory):
    """Return the sorted ids of the listed items. Every interface must list the same set."""
    recommender.export("neighbors", output_directory / "neighbors.csv")
    recommender.export("recommendations", output_directory / "lists.csv")
    columns = [
        recommender.sql("FROM recommendations WHERE user_id = 'u4'")["item_id"],
        pd.read_csv(output_directory / "neighbors.csv").query("item_id == 'A'")["neighbor_id"],
        pd.read_csv(output_directory / "lists.csv")["item_id"],
    ]
    for engine in ENGINES:
        columns += [
            recommender.recommend("u4", engine=engine)["item_id"],
            recommender.recommend("u4", new=2, engine=engine)["item_id"],
            recommender.recommend("u1", repeats=3, exclude=["A"], engine=engine)["item_id"],
            recommender.similar("A", engine=engine)["item_id"],
            recommender.recommend_all(engine=engine)["item_id"],
        ]
    (items,) = {"".join(sorted(set(column))) for column in columns}
    return items


def test_replaced_catalog_hides_item_until_it_returns(recommender, tmp_path):
    assert get_listed_items(recommender, tmp_path) == "BCDE"
    recommender.load_items(CATALOG.query("item_id != 'B'"), replace=True)
    assert get_listed_items(recommender, tmp_path) == "CDE"
    assert recommender.explain("u4", "B")["reason"].tolist() == ["removed from catalog"]
    recommender.build()
    assert get_listed_items(recommender, tmp_path) == "CDE"
    recommender.load_items(CATALOG)
    assert get_listed_items(recommender, tmp_path) == "BCDE"


def test_deleted_row_is_hidden_and_empty_catalog_hides_nothing(recommender, tmp_path):
    recommender.sql("DELETE FROM items WHERE item_id = 'C'", write=True)
    assert get_listed_items(recommender, tmp_path) == "BDE"
    recommender.sql("DELETE FROM items", write=True)
    assert get_listed_items(recommender, tmp_path) == "BCDE"


def test_backfill_has_no_gap_for_removed_items(recommender):
    recommender.sql("DELETE FROM items WHERE item_id IN ('A', 'B')", write=True)
    for engine in ENGINES:
        assert recommender.recommend("unknown", n=2, engine=engine)["item_id"].tolist() == ["C", "D"]


def test_server_hides_row_deleted_by_another_client(recommender, tmp_path):
    recommender.close()
    with duckdb.connect(tmp_path / "shop.duckdb") as connection:
        connection.execute("DELETE FROM items WHERE item_id = 'B'")
    with Recommender(tmp_path / "shop.duckdb", snapshot=True) as reader:
        app = create_app(Routes(reader._connection, reader._service, "default", {}))
        for url in ("/recommend?user=u4", "/recommend?user=u4&why=true", "/similar?item=A"):
            response = TestClient(app, base_url="http://127.0.0.1").get(url)
            assert {row["item_id"] for row in response.json()} == {*"CDE"}


def test_renamed_items_table_can_be_restored(recommender):
    recommender.sql("ALTER TABLE items RENAME TO products", write=True)
    recommender.sql("ALTER TABLE products RENAME TO items", write=True)
    assert len(recommender.recommend("u4")) == 4


def test_removal_equals_exclusion_for_default_model(open_recommender):
    instance = open_recommender(generate_events(3, 3000, users=200, items=40, rated=0))
    instance.load_items(pd.DataFrame({"item_id": range(40), "title": "mug"}))
    instance.build()
    expected = get_rows(instance.recommend_all(exclude=[0, 1, 7], engine="sql"), "user_id rank item_id")
    instance.sql("DELETE FROM items WHERE item_id IN ('0', '1', '7')", write=True)
    for engine in ENGINES:
        assert get_rows(instance.recommend_all(engine=engine), "user_id rank item_id") == expected
    view_rows = instance.sql("SELECT user_id::INT, rank, item_id::INT FROM recommendations ORDER BY ALL")
    assert get_rows(view_rows) == expected

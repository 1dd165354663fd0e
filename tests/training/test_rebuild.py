"""A later build equals a first one, whatever any client has changed in between."""

import random

import duckdb
import pandas as pd
import pytest

from itemcf_db import Recommender
from tests.helpers.events import events_to_frame, generate_shop_events

CHANGES = {
    "nothing": "SELECT 1",
    "new ids between the old": "INSERT INTO clicks (user_id, item_id, clicked_at) VALUES ('-1', '-1', '2024-03-01'), "
    "('-1', '3', '2024-03-01'), ('a', '3', '2024-03-01')",
    "a first weight": "INSERT INTO clicks (user_id, item_id, weight) VALUES ('3', '3', -5)",
    "a first rating": "INSERT INTO ratings (user_id, item_id, rating) VALUES ('3', '3', 1), ('4', '3', 5)",
    "a guest": "INSERT INTO clicks (basket_id, item_id, clicked_at) VALUES ('g', '-7', '2024-03-01')",
    "a catalog": "INSERT INTO items (item_id, title) VALUES ('-3', 'Lamp')",
    "a deleted row": "DELETE FROM clicks WHERE rowid = 5",
    "another item": "UPDATE clicks SET item_id = 'other' WHERE rowid = 5",
    "two users swapped": "UPDATE clicks SET user_id = if(user_id = '3', '4', '3') WHERE user_id IN ('3', '4')",
    "another time": "UPDATE clicks SET clicked_at = clicked_at + INTERVAL 1 HOUR WHERE rowid = 5",
    "another constant": "UPDATE clicks SET weight = 2",
    "a row with an old load's number": "INSERT INTO clicks (user_id, item_id, load_id) VALUES ('3', '77', 1)",
}
TABLES = ("user_keys", "item_keys", "built_events", "merged_pairs", "item_ranks", "top_neighbors")


def generate_clicks():
    return events_to_frame(generate_shop_events(0, 2000, users=100))[["user_id", "item_id", "timestamp"]]


def fetch_model_tables(rec, schema):
    return [rec.sql(f"FROM {schema}.{table} ORDER BY ALL") for table in TABLES]


def assert_equals_first_build(rec, **settings):
    first_model = rec.model("first")
    first_model.build(**settings)
    for actual, expected in zip(fetch_model_tables(rec, "cf_model"), fetch_model_tables(rec, '"first"'), strict=True):
        pd.testing.assert_frame_equal(actual, expected)
    pd.testing.assert_frame_equal(rec.recommend_all(), first_model.recommend_all())
    rec.models(drop="first")


@pytest.mark.slow
@pytest.mark.parametrize("change", CHANGES)
def test_rebuild_includes_external_client_change(tmp_path, change):
    events = generate_clicks()
    path = tmp_path / "shop.duckdb"
    with Recommender(path) as rec:
        rec.load_clicks(events[:-50])
        rec.build(similarity="cosine")
        rec.load_clicks(events[-50:])
    with duckdb.connect(path) as client:
        client.execute(CHANGES[change])
    with Recommender(path) as rec:
        rec.build()
        assert_equals_first_build(rec, similarity="cosine")


@pytest.mark.slow
def test_incremental_loads_give_same_fit_as_single_load():
    events = generate_clicks()
    generator = random.Random(0)
    with Recommender() as rec:
        rec.load_clicks(events[:1700])
        rec.build(similarity="cosine")
        for start in range(1700, 2000, 60):
            batch = events[start : start + 60].astype({"user_id": str, "item_id": str})
            batch.iloc[:5, :2] = [[f"{generator.random():.3f}", str(generator.randrange(-50, 500))] for _ in range(5)]
            rec.load_clicks(batch)
            rec.build(**({} if start < 1940 else {"similarity": "auto"}))
        assert_equals_first_build(rec, similarity="auto")


@pytest.mark.slow
@pytest.mark.parametrize("damage", ["DROP TABLE cf_model.stored_events", "DROP TABLE cf_model.user_keys"])
def test_rebuild_repairs_dropped_model_table(damage):
    with Recommender() as rec:
        rec.load_clicks(generate_clicks())
        rec.build(similarity="cosine")
        rec.sql(damage, write=True)
        rec.build()
        assert_equals_first_build(rec, similarity="cosine")


# DuckDB's hash() gives both ids the same value.
OLD_ID = "SKU-0003-COL-002"
NEW_ID = "SKU-0008-COL-009"


def test_build_sees_update_between_ids_with_equal_hash():
    with Recommender() as rec:
        assert rec.sql(f"SELECT hash('{OLD_ID}') = hash('{NEW_ID}') AS equal")["equal"][0]
        rec.load_clicks(pd.DataFrame({"user_id": [1, 1, 2, 2], "item_id": ["A", OLD_ID] * 2}))
        rec.build(similarity="cosine")
        rec._connection._db.execute(f"UPDATE clicks SET item_id = '{NEW_ID}' WHERE item_id = '{OLD_ID}'")
        rec.build()
        assert rec.similar("A")["item_id"].tolist() == [NEW_ID]


@pytest.mark.slow
def test_new_items_with_equal_hash_are_two_history_steps():
    with Recommender() as rec:
        rec.load_clicks(pd.DataFrame({"user_id": [1, 1, 2], "item_id": ["A", "B", "A"]}))
        rec.build(similarity="cosine", history_decay=0.5)
        score = rec.top_items(2)[0].score
        rec.load_clicks(pd.DataFrame({"user_id": [2, 2], "item_id": [OLD_ID, NEW_ID]}))
        for engine in ("sql", "compiled"):
            assert rec.top_items(2, engine=engine)[0].score == pytest.approx(score / 4)


def test_index_follows_title_change_between_texts_with_equal_hash():
    with Recommender() as rec:
        rec.load_clicks(pd.DataFrame({"user_id": [1, 1, 2], "item_id": ["A", "B", "A"]}))
        rec.load_items(pd.DataFrame({"item_id": ["B"], "title": [OLD_ID]}))
        rec.build(similarity="cosine")
        assert rec.top_items(2)[0].title == OLD_ID
        rec.sql(f"UPDATE items SET title = '{NEW_ID}'", write=True)
        assert rec.top_items(2)[0].title == NEW_ID


@pytest.mark.slow
@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM clicks WHERE user_id = '7'",
        """BEGIN; delete /* old */ from main."Clicks" where user_id = '7'; COMMIT""",
        "UPDATE clicks SET user_id = '8' WHERE user_id = '7'",
        "MERGE INTO clicks USING (SELECT '7' AS gone) ON user_id = gone WHEN MATCHED THEN DELETE",
    ],
)
@pytest.mark.parametrize("engine", ["sql", "compiled"])
def test_histories_follow_own_deletes_without_build(statement, engine):
    with Recommender(engine=engine) as rec:
        rec.load_clicks(generate_clicks())
        rec.build(similarity="cosine")
        item = rec.top_items(7)[0].item_id
        assert 7 in rec.audience(item)["user_id"].tolist()
        rec.sql(statement, write=True)
        assert {row.origin for row in rec.top_items(7)} == {"hot"}
        assert set(rec.recommend(7, why=True)["origin"]) == {"hot"}
        assert 7 not in rec.audience(item)["user_id"].tolist()
        assert 7 not in rec.recommend_all()["user_id"].tolist()
        assert rec.sql("FROM recommendations WHERE user_id = '7'").empty


@pytest.mark.parametrize(
    "statement", ["CREATE OR REPLACE VIEW mine AS FROM clicks", "UPDATE items SET title = 'delete from clicks'"]
)
def test_unrelated_writes_keep_stored_histories(statement):
    with Recommender() as rec:
        rec.load_clicks(generate_clicks())
        rec.build(similarity="cosine")
        rec.sql(statement, write=True)
        assert rec.info()["events_since"][0] == 0

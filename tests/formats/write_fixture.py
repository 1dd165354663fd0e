"""Writes the fixture of a stored format, with the query results of the release that wrote it.

Run it with that release on the path: python write_fixture.py format_1
It must use only the public API, and syntax that the old releases' Python versions accept.
"""

import gzip
import json
import random
import sys
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

import duckdb
import pandas as pd

from itemcf_db import Recommender

USER_OBJECTS = """
    CREATE MACRO overlap_similarity(shrink := 2) AS TABLE
    SELECT item_id, neighbor_id, count(*) / (least(item_users, neighbor_users) + (shrink + 0)) AS similarity,
        count(*) AS support
    FROM co_ratings GROUP BY item_id, neighbor_id, item_users, neighbor_users;
    COMMENT ON MACRO TABLE overlap_similarity IS 'My measure. Defaults: k=8.';
    CREATE VIEW best_pairs AS SELECT item_id, neighbor_id FROM neighbors WHERE rank = 1;
    CREATE MACRO top_three(who) AS TABLE SELECT item_id FROM recommend(who, n := 3);
    CREATE TABLE notes AS SELECT 'mine' AS note;
"""
QUERIES = [
    *(f"FROM {table} ORDER BY ALL" for table in ("items", "notes", "best_pairs", "neighbors", "hot_items", "feedback")),
    "SELECT user_id, item_id, rating, rated_at FROM ratings ORDER BY ALL",
    "SELECT user_id, item_id, event, weight, clicked_at FROM clicks ORDER BY ALL",
    "SELECT kind, line, cause, user_id, content FROM bad_rows",
    "SELECT run, name, ndcg, coverage, users_tested, verdict, settings, split FROM evaluations ORDER BY ALL",
    "SELECT run, trial, score, settings FROM tuning_trials ORDER BY ALL",
    "FROM recommendations ORDER BY ALL",
    "FROM recommend(3)",
    "FROM recommend('newcomer')",
    "FROM recommend(5, item_filter := 'price > 2', max_per := MAP {'brand': 2}, category_penalty := 0.3, repeats := 2)",
    "FROM recommend_for_items([4, 1])",
    "FROM similar_items(2)",
    "FROM predict_rating(3, 20)",
    "SELECT reason, item_id, similarity, support, contribution FROM explain_score(3, 20)",
    "FROM top_three(7)",
    "FROM overlap_similarity() WHERE item_id = '1' ORDER BY ALL",
]
NAMED_MODEL_QUERIES = [
    "FROM fitted.signals",
    "FROM fitted.recommend(3)",
    "FROM fitted.recommend(5, new := 2, repeats := 2)",
    "FROM baskets.neighbors ORDER BY ALL",
    "FROM baskets.recommend_for_items([4, 1])",
    "SELECT name, settings FROM models ORDER BY name",
    "SELECT build, model, status, events, neighbors FROM builds ORDER BY build",
]


def generate_events(rng, count):
    start = datetime(2024, 1, 1)
    return [
        {
            "user_id": rng.randrange(40),
            "item_id": int(30 * rng.random() ** 1.6),
            "timestamp": start + timedelta(minutes=rng.randrange(60 * 1440)),
        }
        for _ in range(count)
    ]


def build_default_model(rec, rng):
    rec.load_ratings(pd.DataFrame([{**event, "rating": rng.randint(1, 5)} for event in generate_events(rng, 200)]))
    rec.load_clicks(
        pd.DataFrame([{**event, "event": rng.choice(["view", "buy"])} for event in generate_events(rng, 200)])
    )
    invalid_ratings = pd.DataFrame({"user_id": [1, 2], "item_id": [1, 2], "rating": ["4", "good"]})
    rec.load_ratings(invalid_ratings, skip_bad_rows=True)
    catalog = [
        {"item_id": item, "title": f"Item {item}", "categories": "XYZ"[item % 3], "brand": "abcd"[item % 4]}
        | {"price": item % 7}
        for item in range(32)
    ]
    rec.load_items(pd.DataFrame(catalog))
    rec.sql(USER_OBJECTS, write=True)
    rec.tune(trials=4)
    rec.build(similarity="overlap", history_decay=0.9, hot_window="14d", hot_weight=0.05)
    rec.evaluate()
    rec.sql("INSERT INTO clicks (user_id, item_id) VALUES ('3', '9'), ('newcomer', '1')", write=True)


def build_named_models(rec, rng):
    """Build a fitted model and a basket model. Named models exist from format 2 on."""
    clicks = [
        event | {"user_id": rng.randrange(300), "order_id": rng.randrange(3)} for event in generate_events(rng, 3000)
    ]
    rec.load_clicks(pd.DataFrame(clicks))
    assert rec.model("fitted").build().fit.weights
    assert rec.model("baskets").build(similarity="cosine", together="basket").neighbors


if __name__ == "__main__":
    target = Path(__file__).with_name(sys.argv[1])
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "fixture.duckdb"
        with Recommender(path) as recommender:
            build_default_model(recommender, random.Random(1))
            if target.name != "format_1":
                build_named_models(recommender, random.Random(2))
                QUERIES += NAMED_MODEL_QUERIES
        with duckdb.connect(path, read_only=True) as client:
            results = {query: client.execute(query).fetchall() for query in QUERIES}
        target.with_suffix(".duckdb.gz").write_bytes(gzip.compress(path.read_bytes(), mtime=0))
    target.with_suffix(".json.gz").write_bytes(gzip.compress(json.dumps(results, default=str).encode(), mtime=0))

"""The in-memory index returns the same rows as SQL, and is never stale."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pandas as pd
import pytest

from itemcf_db import OptionError, Recommendation, Recommender
from itemcf_db.ranking import service, sql_backend
from tests.helpers.events import (
    approx_rows,
    generate_events,
    get_list_rows,
    insert_events,
    load_random_catalog,
    parse_clicks,
)
from tests.reference.oracle import Event, Oracle

ITEM_COUNT = 60
MODELS = [
    {"similarity": "balanced", "k": 4},
    {
        "similarity": "cosine",
        "k": 30,
        "value": "log_weight",
        "history_decay": 0.7,
        "half_life": "9d",
        "hot_weight": 0.3,
    },
    {"similarity": "cosine", "k": 6, "by": "user"},
    {"similarity": "pearson", "k": 9, "scoring": "baseline", "min_neighbors": 2},
]
RULES = {
    "where": [None, "price > 2"],
    "match": [
        {},
        {},
        {"brand": ["a", "b"]},
        {"categories": "W", "price": 3.0},
        ["price<6.5", "price>=2"],
        "brand!=a|b",
    ],
    "boost": [{}, {"brand = 'a'": 2}, {"price > 5": 0.3, "brand < 'c'": 7}],
    "exclude": [(), (0, 2, 5, 999)],
    "max_per": [{}, {"categories": 1}, {"categories": 2, "brand": 2}],
    "category_penalty": [0, 0, 0.3, 1],
    "offset": [0, 0, 4],
}


@pytest.fixture
def sql_calls(monkeypatch):
    """Records the arguments of each list request that falls back to SQL."""
    calls = []
    fetch_recommendations = sql_backend.fetch_recommendations

    def record_call(*arguments):
        calls.append(arguments)
        return fetch_recommendations(*arguments)

    monkeypatch.setattr(sql_backend, "fetch_recommendations", record_call)
    return calls


def get_item_ids(rows):
    return [row.item_id for row in rows]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(len(MODELS)))
def test_index_matches_sql_with_random_requests(open_recommender, sql_calls, seed):
    rng = random.Random(seed)
    model = MODELS[seed]
    recommender = open_recommender(generate_events(seed, 500, users=40, items=ITEM_COUNT, rated=0.5 if seed < 3 else 1))
    load_random_catalog(recommender, seed, ITEM_COUNT + 5)
    recommender.build(**model)
    insert_events(recommender, [Event(1, 3), Event(1, 777), Event(555, 2, 5.0)])
    supports_sessions = seed < 2
    for _ in range(25):
        rules = {name: rng.choice(values) for name, values in RULES.items()}
        user = rng.choice([1, 2, 3, 555, 999])
        n = rng.choice([3, 12, 100])
        session = None
        if supports_sessions and rng.random() < 0.6:
            session = rng.choices([*range(9), 62, 888], k=rng.randint(1, 5))
        request = {"user": None if session and rng.random() < 0.4 else user, "items": session}
        request["repeats"] = rng.choice([0, 2]) if request["user"] else 0
        sql_call_count = len(sql_calls)
        rows = recommender.top_items(n=n, **request, **rules)
        assert len(sql_calls) == sql_call_count
        assert rows == approx_rows(recommender.top_items(n=n, engine="sql", **request, **rules))
        if model.get("by") != "user":
            rules["where"] = rng.choice([rules["where"], "price > source.price", "brand <> source.brand OR price < 3"])
            neighbor_frames = (recommender.similar(user, n=n, engine=engine, **rules) for engine in ("compiled", "sql"))
            pd.testing.assert_frame_equal(*neighbor_frames)


def test_session_items_count_as_latest_interactions(open_recommender):
    events = generate_events(3, rated=0)
    model = {"similarity": "cosine", "history_decay": 0.5}
    recommender = open_recommender(events)
    recommender.build(**model)
    new_items = sorted({event.item for event in events} - {event.item for event in events if event.user == 4})[:2]
    with_session = get_list_rows(recommender.recommend(4, new_items))
    without_session = get_list_rows(recommender.recommend(4))
    insert_events(recommender, [Event(4, item) for item in new_items])
    assert with_session == approx_rows(get_list_rows(recommender.recommend(4))) != without_session


@pytest.mark.slow
def test_match_and_offset_apply_to_full_ranking(open_recommender):
    events = generate_events(1, 420, users=50, items=ITEM_COUNT, rated=0)
    recommender = open_recommender(events)
    catalog = load_random_catalog(recommender, 1, ITEM_COUNT)
    recommender.build(similarity="balanced", k=5)
    ranked_items = [item for item, *_ in Oracle(events, k=5).candidates(1)]
    expected_items = [
        item for item in ranked_items if {"W", "X"} & set((catalog.get(item, {}).get("categories") or "").split("|"))
    ]
    page = recommender.top_items(1, 4, match=["categories=W", "categories=X"], offset=3)
    assert [(row.rank, row.item_id) for row in page] == list(enumerate(expected_items, 1))[3:7]
    for engine in ("sql", "compiled"):
        all_lists = recommender.recommend_all(4, match={"categories": ["W", "X"]}, offset=3, engine=engine)
        assert all_lists.query("user_id == 1")["item_id"].tolist() == get_item_ids(page)


@pytest.mark.slow
@pytest.mark.parametrize("in_file", [False, True])
def test_index_reflects_each_write_in_next_call(open_recommender, sql_calls, tmp_path, in_file):
    recommender = open_recommender(
        parse_clicks(u1="A B", u2="A B C", u3="A"), tmp_path / "a.duckdb" if in_file else None
    )
    recommender.load_items(pd.DataFrame({"item_id": ["A", "B", "C"], "title": ["a", "b", "c"], "stock": [1, 1, 1]}))
    recommender.build(similarity="cosine")

    def get_top_items(user="u3"):
        if in_file:
            time.sleep(0.03)  # The index is trusted only once the file's modification time is old enough.
        return [(row.item_id, row.title) for row in recommender.top_items(user, where="stock > 0")]

    assert get_top_items() == [("B", "b"), ("C", "c")]
    recommender.sql("UPDATE items SET stock = (item_id <> 'C')::INT, title = upper(title)", write=True)
    assert get_top_items() == [("B", "B")]
    recommender.sql("UPDATE items SET stock = 1; INSERT INTO clicks (user_id, item_id) VALUES ('u3', 'B')", write=True)
    assert get_top_items() == [("C", "C")]
    recommender.sql("DELETE FROM clicks WHERE user_id = 'u3' AND item_id = 'B'", write=True)
    assert get_top_items() == [("B", "B"), ("C", "C")]
    recommender.load_clicks(pd.DataFrame({"user": ["u4"] * 2, "item": ["A", "C"]}))
    assert get_top_items("u4") == [("B", "B")]
    if in_file:
        with duckdb.connect(tmp_path / "a.duckdb") as connection:
            connection.execute("INSERT INTO clicks (user_id, item_id) VALUES ('u4', 'B')")
            assert recommender.top_items("u4", where="stock > 0") == []
    recommender.load_clicks(pd.DataFrame({"user": ["u3"], "item": ["C"]}), replace=True)
    assert get_top_items() == [("B", "B"), ("A", "A")]
    recommender.build(similarity="none", check=False)
    assert get_top_items("u9") == [("C", "C")]
    assert not sql_calls


@pytest.mark.slow
def test_snapshot_reader_sees_new_build(open_recommender, tmp_path):
    writer = open_recommender(parse_clicks(u1="A B", u2="A"), tmp_path / "a.duckdb")
    writer.build(similarity="cosine")
    with Recommender(tmp_path / "a.duckdb", snapshot=True) as reader:
        assert [row.origin for row in reader.top_items("u2")] == ["cf"]
        writer.build(similarity="none")
        assert [row.origin for row in reader.top_items("u2")] == ["hot"]


@pytest.mark.slow
def test_concurrent_calls_match_sequential_calls(open_recommender):
    recommender = open_recommender(generate_events(2, 900, users=80, items=ITEM_COUNT, rated=0))
    load_random_catalog(recommender, 2, ITEM_COUNT)
    recommender.build(similarity="balanced")

    def request_list(user):
        return recommender.top_items(user % 80, items=[user % 7], max_per={"brand": 1 + user % 3})

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(request_list, range(3000))) == list(map(request_list, range(3000)))


@pytest.mark.slow
def test_index_is_created_after_repeated_calls_if_memory_allows(open_recommender, sql_calls, monkeypatch):
    recommender = open_recommender(parse_clicks(u1="A B", u2="A"))
    recommender.build(similarity="cosine")
    for _ in range(400):
        recommender.recommend("u2")
    assert 1 <= len(sql_calls) < 400
    recommender.build()
    monkeypatch.setattr(service, "estimate_serving_bytes", lambda *_: 60_000_000)
    sql_calls.clear()
    assert recommender.top_items("u2", memory_limit="100MB") == [
        Recommendation("B", pytest.approx(0.7071068), 1, None, "cf")
    ]
    assert len(sql_calls) == 1


@pytest.mark.slow
def test_column_types_are_equal_across_calls(open_recommender):
    recommender = open_recommender(generate_events(0))
    recommender.build(similarity="cosine")
    frames = [
        recommender.recommend(1),
        recommender.recommend(1, engine="compiled"),
        recommender.recommend(1, where="false"),
        recommender.recommend_all(),
    ]
    frames += [recommender.recommend(items=[1], why=True), recommender.similar(1), recommender.similar(999)]
    types = {(name, str(dtype)) for frame in frames for name, dtype in frame.dtypes.items()}
    assert len(types) == len(dict(types))
    assert dict(types)["item_id"] == "int64"


@pytest.mark.parametrize("method", ["recommend", "top_items", "similar"])
def test_inapplicable_or_invalid_option_error(open_recommender, method):
    recommender = open_recommender(parse_clicks(u1="A B"))
    recommender.build(similarity="cosine")
    with pytest.raises(OptionError, match="no option 'scheduler'"):
        getattr(recommender, method)("A", scheduler="nonsense")
    with pytest.raises(OptionError, match=r"^category_penalty cannot be 3"):
        getattr(recommender, method)("A", category_penalty=3)

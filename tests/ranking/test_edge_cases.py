"""Edge cases on small data sets, each with its exact expected result."""

import random
from math import sqrt

import pandas as pd
import pytest

from itemcf_db import ItemCFError
from tests.helpers.events import ENGINES, approx_rows, get_list_rows, get_rows, parse_clicks, parse_ratings

SHOP_EVENTS = parse_clicks(u1="A B", u2="A B C", u3="A", u4="D", u5="D E")


def get_similar_rows(recommender, item):
    return get_rows(recommender.similar(item), "item_id similarity support")


def approx_four_decimals(*expected):
    return approx_rows(expected, abs=5e-5)


@pytest.fixture(params=ENGINES)
def engine(request):
    return request.param


@pytest.fixture
def shop(open_recommender, engine):
    recommender = open_recommender(SHOP_EVENTS, engine=engine)
    recommender.build(similarity="cooccurrence")
    return recommender


def test_short_list_excludes_seen_items(shop):
    expected = approx_four_decimals(("C", 1.2845, "cf"), ("D", -3, "hot"), ("E", -5, "hot"))
    assert get_list_rows(shop.recommend("u1", n=5)) == get_list_rows(shop.recommend_all(5, users=["u1"])) == expected


@pytest.mark.slow
def test_short_list_is_not_padded(shop):
    expected = approx_four_decimals(("B", 0.8165, "cf"), ("C", 0.5774, "cf"), ("D", -3, "hot"), ("E", -5, "hot"))
    assert get_list_rows(shop.recommend("u3", n=4)) == expected
    shop.build(similarity="cooccurrence", backfill=False)
    assert get_list_rows(shop.recommend("u3", n=4)) == expected[:2]
    assert get_list_rows(shop.recommend_all(4, users=["u3"])) == expected[:2]


def test_unknown_user_gets_hot_items_and_warning(shop, caplog):
    expected = [("A", -1, "hot"), ("B", -2, "hot"), ("D", -3, "hot")]
    assert get_list_rows(shop.recommend("u9", n=3)) == expected
    assert "unknown" in caplog.text
    assert get_list_rows(shop.recommend_all(3, users=["u9"])) == expected
    assert get_list_rows(shop.recommend_all(3, users=["u1", "u9"]).query("user_id == 'u9'")) == expected


@pytest.mark.parametrize(("threads", "seed"), [(1, 0), (2, 1), (2, 5)])
def test_tie_order_is_independent_of_threads_and_event_order(open_recommender, engine, threads, seed):
    events = random.Random(seed).sample(parse_clicks(u1="A B", u2="A C", u3="A"), 5)
    recommender = open_recommender(events, engine=engine, threads=threads)
    recommender.build(similarity="cooccurrence", k=1, backfill=False)
    assert recommender.recommend_all(users=["u3"])["item_id"].tolist() == ["B"]


def test_neighbors_exclude_query_item(shop):
    shop.build(similarity="cooccurrence", k=1)
    assert get_similar_rows(shop, "A") == approx_four_decimals(("B", 0.8165, 2))


def test_latest_rating_replaces_earlier_rating(open_recommender):
    recommender = open_recommender(parse_ratings("u1,A,2 u1,A,5 u1,B,4"))
    assert recommender.build(similarity="cosine", value="rating").merged_events == 1
    assert get_rows(recommender.sql("SELECT item_id, value FROM feedback ORDER BY 1")) == [("A", 5), ("B", 4)]
    assert get_similar_rows(recommender, "A") == [("B", 1, 1)]


@pytest.mark.slow
def test_zero_ratings_are_seen_and_have_no_neighbors(open_recommender, engine):
    recommender = open_recommender(parse_ratings("u1,A,0 u2,A,0 u1,B,4 u2,B,5 u2,C,3"), engine=engine)
    recommender.build(similarity="cosine", value="rating")
    stored_neighbors = get_rows(recommender.sql("SELECT item_id, neighbor_id, similarity FROM neighbors ORDER BY 1"))
    assert stored_neighbors == approx_four_decimals(("B", "C", 0.7809), ("C", "B", 0.7809))
    assert recommender.recommend("u1")["item_id"].tolist() == ["C"]


@pytest.mark.slow
def test_negatively_correlated_items_are_not_neighbors(open_recommender, engine):
    recommender = open_recommender(parse_ratings("u1,A,5 u1,B,1 u2,A,1 u2,B,5"), engine=engine)
    recommender.build(similarity="pearson")
    assert get_similar_rows(recommender, "A") == []
    assert recommender.recommend_all().empty


@pytest.mark.slow
def test_single_co_rater_gives_similarity_below_one(open_recommender, engine):
    recommender = open_recommender(parse_ratings("u1,A,5 u1,B,5 u2,A,1 u3,A,2 u4,B,4"), engine=engine)
    recommender.build(similarity="cosine", value="rating")
    assert get_similar_rows(recommender, "A") == approx_four_decimals(("B", 0.7128, 1))
    recommender.build(similarity="cosine", value="rating", min_support=2)
    assert get_similar_rows(recommender, "A") == []


@pytest.mark.slow
def test_capped_user_keeps_all_seen_items(open_recommender):
    recommender = open_recommender(SHOP_EVENTS)
    recommender.sql(
        "INSERT INTO clicks (user_id, item_id) SELECT 'crawler', 'page' || range FROM range(50000)", write=True
    )
    recommender.sql("INSERT INTO clicks (user_id, item_id) VALUES ('u5', 'page0')", write=True)
    report = recommender.build(similarity="cooccurrence", k=2)
    assert "Capped 1 users at their latest 10,000 items" in str(report)
    assert recommender.recommend("crawler")["item_id"].tolist() == ["E", "D", "A", "B", "C"]


@pytest.mark.parametrize("user", [7, "7"])
def test_integer_and_text_user_ids_are_equivalent(open_recommender, tmp_path, user):
    pd.DataFrame({"user_id": [7, 8, 8], "item_id": [1, 1, 2]}).to_parquet(tmp_path / "clicks.parquet")
    recommender = open_recommender()
    recommender.load_clicks(tmp_path / "clicks.parquet")
    recommender.build(similarity="cooccurrence")
    assert get_list_rows(recommender.recommend(user)) == approx_four_decimals((2, 0.7071, "cf"))


def test_leading_zeros_distinguish_item_ids(open_recommender):
    recommender = open_recommender(parse_ratings("u1,007,5 u2,7,3 u2,8,3"))
    recommender.build()
    assert recommender.recommend("nobody")["item_id"].tolist() == ["007", "7", "8"]
    assert recommender.recommend_all(users=["u1"])["item_id"].tolist() == ["7", "8"]


def test_score_is_weighted_sum_and_prediction_is_weighted_mean(open_recommender):
    recommender = open_recommender(parse_ratings("u1,A,4 u1,B,5 u2,A,3 u2,B,3 u2,C,3"))
    query = "FROM (VALUES ('A', 'C', 0.8, 1), ('B', 'C', 0.6, 1)) AS pairs (item_id, neighbor_id, similarity, support)"
    recommender.sql(f"CREATE MACRO fixed_similarity() AS TABLE {query}", write=True)
    recommender.build(similarity="fixed", value="rating")
    assert get_list_rows(recommender.recommend("u1")) == approx_four_decimals(("C", 6.2, "cf"))
    assert get_rows(recommender.predict("u1", "C")) == approx_four_decimals(("u1", "C", 4.4286))


@pytest.mark.slow
def test_sparse_build_fits_memory_limit(open_recommender, engine):
    recommender = open_recommender(memory_limit="200MB", engine=engine)
    recommender.sql("INSERT INTO clicks (user_id, item_id) SELECT range // 2, range FROM range(65000)", write=True)
    assert recommender.build(similarity="cooccurrence").neighbors == 65_000
    assert get_similar_rows(recommender, 64_999) == [(64_998, 1, 1)]


@pytest.mark.slow
def test_file_size_is_bounded_over_rebuilds(open_recommender, tmp_path):
    path = tmp_path / "shop.duckdb"
    file_sizes = []
    open_recommender(SHOP_EVENTS, path).close()
    for _ in range(10):
        with open_recommender(path=path) as recommender:
            recommender.build()
        file_sizes.append(path.stat().st_size)
    assert max(file_sizes[5:]) <= 1.1 * max(file_sizes[:5])


@pytest.mark.slow
def test_counts_do_not_overflow(open_recommender, engine):
    recommender = open_recommender(engine=engine)
    recommender.sql("INSERT INTO clicks (user_id, item_id) SELECT range // 2, range % 2 FROM range(140001)", write=True)
    recommender.build(similarity="cooccurrence")
    assert get_similar_rows(recommender, 0) == approx_rows([(1, sqrt(70_000 / 70_001), 70_000)])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"similarity": "pearson", "value": "binary"}, "compares ratings"),
        ({"scoring": "mean", "value": "binary"}, 'requires value="rating"'),
        ({"similarity": "msd", "events": "clicks"}, "excludes them"),
        ({"neighborhood": "rated", "scoring": "sum"}, "only predicts ratings"),
        ({"similarity": "sequence", "by": "user"}, "only between items"),
        ({"by": "user", "history_decay": 0.5}, "do not contribute"),
        ({"similarity": "ease", "scoring": "mean"}, 'requires scoring="sum"'),
        ({"half_life": "1d"}, "require timestamps"),
        ({"min_rating": 9}, "No event counts as a like"),
        ({"rating_scale": "1..4"}, "outside rating_scale"),
        ({"params": {"alpha": 1}}, "no parameter 'alpha'"),
    ],
)
def test_invalid_build_options_error_keeps_previous_model(open_recommender, options, expected_message):
    recommender = open_recommender(parse_ratings("u1,A,5 u1,B,4 u2,A,4 u3,C,5"))
    recommender.build(similarity="cooccurrence")
    with pytest.raises(ItemCFError, match=expected_message):
        recommender.build(**options)
    assert get_list_rows(recommender.recommend("u2")) == approx_four_decimals(("B", 0.7071, "cf"), ("C", -3, "hot"))


@pytest.mark.parametrize(
    ("options", "send_request", "expected_message"),
    [
        ({"neighborhood": "rated"}, lambda recommender: recommender.recommend("u1"), "only predicts ratings"),
        ({"neighborhood": "rated"}, lambda recommender: recommender.recommend_all(), "only predicts ratings"),
        ({"by": "user"}, lambda recommender: recommender.similar("A"), "requires item neighbors"),
        ({"by": "user"}, lambda recommender: recommender.recommend(items=["A"]), "requires item neighbors"),
        ({}, lambda recommender: recommender.similar(user="u1"), "requires user neighbors"),
    ],
)
def test_unsupported_request_error(open_recommender, options, send_request, expected_message):
    recommender = open_recommender(parse_ratings("u1,A,5 u1,B,4 u2,A,4"))
    recommender.build(**options)
    with pytest.raises(ItemCFError, match=expected_message):
        send_request(recommender)


@pytest.mark.parametrize("rating", ["nan", "inf", "-inf"])
def test_non_finite_inserted_rating_error(open_recommender, rating):
    recommender = open_recommender(parse_ratings("u1,A,5 u1,B,4"))
    recommender.sql(f"INSERT INTO ratings (user_id, item_id, rating) VALUES ('u2', 'A', '{rating}')", write=True)
    with pytest.raises(ItemCFError, match="NaN or infinite"):
        recommender.build()

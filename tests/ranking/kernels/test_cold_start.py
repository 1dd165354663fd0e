"""Text neighbors, and lists with cold-start items, which have few events or none."""

import random

import pandas as pd
import pytest

from itemcf_db import OptionError, QueryError
from itemcf_db.ranking import sql_backend
from tests.helpers.events import (
    DAY,
    ENGINES,
    START,
    approx_rows,
    fetch_neighbors,
    generate_shop_events,
    get_list_rows,
    get_rows,
    parse_clicks,
)
from tests.ranking.kernels.test_list_rules import RULES
from tests.reference.list_rules import select_greedily
from tests.reference.oracle import Event, Oracle
from tests.reference.text_neighbors import (
    compute_cold_start_scores,
    compute_priors,
    compute_text_neighbors,
    merge_cold_start,
)

# Items 0 to 119 have many events, items 120 to 129 have two each, and the rest have none.
ITEM_COUNT = 160
BOOST = {"price > 2": 0.5}
RARE_ITEM_EVENTS = [
    Event(item * step % 50, item, None, START + (item - 70 - step) * DAY) for item in range(120, 130) for step in (1, 2)
]


def load_catalog(recommender, seed=0):
    """The first word of a title names the item's taste cluster in `generate_shop_events`."""
    rng = random.Random(seed)
    catalog = {
        item: {
            "title": " ".join(
                [f"Kind{item % 4}", *(f"w{int(90 * rng.random() ** 2)}" for _ in range(rng.randint(1, 5)))]
            ),
            "categories": "|".join(rng.sample("STUVWXYZ", rng.choice([0, 1, 1, 2]))) or None,
            "brand": rng.choice("aaabbcdefghijk"),
            "price": rng.randint(1, 9),
        }
        for item in range(ITEM_COUNT)
    }
    recommender.load_items(pd.DataFrame([{"item_id": item, **columns} for item, columns in catalog.items()]))
    return catalog


def make_tie_key(oracle):
    return lambda item: (-oracle.audience.get(item, 0), item)


def get_user_items(events, user):
    return {event.item for event in events if event.user == user}


@pytest.mark.parametrize("engine", ENGINES)
def test_text_similarity_matches_tf_idf_cosine(open_recommender, engine):
    events = generate_shop_events(0, 600)
    recommender = open_recommender(events)
    catalog = load_catalog(recommender)
    recommender.build(similarity="text", k=7, engine=engine, text_neighbors=False)
    text_neighbors = compute_text_neighbors(catalog, make_tie_key(Oracle(events)), 7)
    expected = [
        (item, neighbor, rank, *rest)
        for item in text_neighbors
        for rank, (neighbor, *rest) in enumerate(text_neighbors[item], 1)
    ]
    assert fetch_neighbors(recommender) == approx_rows(expected)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Fantômas - À l'ombre (1913)", "fantomas a l ombre 1913"),
        ("华为P30手机壳，红", "华 为 华为 p30 手 机 壳 手机 机壳 红"),  # noqa: RUF001
        ("Война мир हिन्दी", "война мир हिन्दी"),
        ("?!", ""),
    ],
)
def test_words_macro_tokenizes_any_script(open_recommender, text, words):
    assert list(open_recommender().sql("SELECT unnest(cf_work.words(?)) AS word", [text]).word) == words.split()


@pytest.mark.slow
def test_chinese_titles_have_text_neighbors(open_recommender):
    recommender = open_recommender(parse_clicks(u1="phone tea", u2="phone", u3="shoes tea"))
    titles = {
        "phone": "华为智能手机",
        "tea": "西湖龙井绿茶",
        "shoes": "男士跑步运动鞋",
        "case": "智能手机保护壳",
        "pot": "绿茶茶壶",
    }
    recommender.load_items(pd.DataFrame({"item_id": titles.keys(), "title": titles.values()}))
    assert "few events or none: 5." in str(recommender.build())
    assert list(recommender.similar("case").item_id) == ["phone"]
    assert list(recommender.similar("tea", n=2, new=1).item_id) == ["shoes", "pot"]
    assert get_rows(recommender.recommend("u2", n=2, new=1, why=True), "item_id why")[1] == (
        "case",
        "because it is new, and like what you liked",
    )


@pytest.mark.parametrize("engine", ENGINES)
def test_common_word_limits_neighbors_and_keeps_cold_start_items(open_recommender, engine):
    recommender = open_recommender([Event(item, item) for item in range(150)])
    recommender.load_items(pd.DataFrame({"item_id": range(152), "title": [*["shoe"] * 151, "shoe of leather"]}))
    recommender.build(similarity="text", params={"reach": 1}, k=200, engine=engine, text_neighbors=False)
    assert [row[1] for row in fetch_neighbors(recommender) if row[0] == 149] == [*range(100), 150, 151]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_cold_start_with_random_rules_matches_reference(open_recommender, seed):
    rng = random.Random(seed)
    events = generate_shop_events(seed, 900, users=50) + RARE_ITEM_EVENTS
    recommender = open_recommender(events)
    catalog = load_catalog(recommender, seed)
    oracle = Oracle(events, k=9)
    recommender.build(similarity="balanced", k=9, text_neighbors=True)
    tie = make_tie_key(oracle)
    priors = compute_priors(events, catalog)
    text_neighbors = compute_text_neighbors(catalog, tie)
    origins = set()
    for _ in range(7):
        rules = {name: rng.choice(values) for name, values in RULES.items()}
        paging = {"n": rng.choice([3, 8]), "new": rng.choice([1, 2, 5]), "offset": rng.choice([0, 0, 4])}
        user = rng.choice([1, 2, 21, 999])
        item = rng.choice([3, 50, 125, 140])
        main_list = select_greedily(oracle.candidates(user), oracle.repeats(user), catalog, 99, tie=tie, **rules)
        scores = compute_cold_start_scores(get_user_items(events, user), text_neighbors, priors)
        expected = merge_cold_start(main_list, scores, catalog, tie, **paging, **rules)
        origins |= {row[2] for row in expected}
        for engine in ENGINES:
            assert get_list_rows(recommender.recommend(user, engine=engine, **paging, **rules)) == approx_rows(expected)
            assert get_list_rows(
                recommender.recommend_all(users=[4, user], engine=engine, **paging, **rules).query("user_id != 4")
            ) == approx_rows(expected)

        del rules["repeats"]
        cf_weights = {neighbor: weight for neighbor, weight, _ in oracle.nearest.get(item, [])}
        text_edges = [
            (neighbor, cosine) for neighbor, cosine, _ in text_neighbors[item] if item in priors or neighbor in priors
        ]
        text_backfill = [
            (neighbor, -rank) for rank, (neighbor, _) in enumerate(text_edges, 1) if neighbor not in cf_weights
        ]
        main_list = select_greedily(
            [(*edge, "neighbor") for edge in [*cf_weights.items(), *text_backfill]], [], catalog, 99, **rules
        )
        paging["new"] = rng.choice([0, 2])
        expected = merge_cold_start(
            main_list,
            {neighbor: cosine for neighbor, cosine in text_edges if neighbor in priors},
            catalog,
            tie,
            **paging,
            **rules,
        )
        expected_similarities = [
            (
                neighbor,
                cf_weights[neighbor] if neighbor in cf_weights and origin == "neighbor" else dict(text_edges)[neighbor],
            )
            for neighbor, _, origin in expected
        ]
        for engine in ENGINES:
            assert get_rows(
                recommender.similar(item, engine=engine, **paging, **rules), "item_id similarity"
            ) == approx_rows(expected_similarities)
    assert origins >= {"cf", "new"}


@pytest.mark.slow
def test_default_model_lists_cold_start_items_only_on_request(open_recommender, monkeypatch, tmp_path):
    events = generate_shop_events(0) + RARE_ITEM_EVENTS
    recommender = open_recommender(events)
    recommender.build(k=20)
    before = recommender.recommend_all()
    neighbors_before = recommender.similar(3)
    catalog = load_catalog(recommender)
    oracle = Oracle(events)
    fit = recommender.build().fit
    pd.testing.assert_frame_equal(recommender.recommend_all(), before)
    assert get_rows(recommender.similar(3), "item_id similarity") == get_rows(neighbors_before, "item_id similarity")

    tie = make_tie_key(oracle)
    priors = compute_priors(events, catalog, oracle.now, fit.half_life)
    text_neighbors = compute_text_neighbors(catalog, tie)
    scores = compute_cold_start_scores(get_user_items(events, 1), text_neighbors, priors)
    expected = merge_cold_start(
        get_list_rows(recommender.recommend(1, n=99, boost=BOOST)), scores, catalog, tie, 30, 25, boost=BOOST
    )
    assert {row[0] // 10 for row in expected if row[2] == "new"} >= {12, 14}
    for engine in ENGINES:
        assert get_list_rows(recommender.recommend(1, n=30, new=25, boost=BOOST, engine=engine)) == approx_rows(
            expected, rel=1e-5
        )
    item, score, _ = next(row for row in expected if row[2] == "new" and catalog[row[0]]["price"] > 2)
    explanation = recommender.explain(1, item, new=1, boost=BOOST)
    assert (set(explanation.signal), explanation.contribution.sum()) == (
        {"new", "boost"},
        pytest.approx(score, rel=1e-5),
    )
    all_lists = recommender.recommend_all(4, new=2, why=True, engine="compiled")
    in_sql = recommender.sql(
        "SELECT item_id::INT AS item_id, why FROM recommend_all(n := 4, new := 2, with_why := true)"
    )
    assert get_rows(all_lists, "item_id why") == get_rows(in_sql)
    pages = [row.item_id for offset in (0, 10) for row in recommender.top_items(1, new=2, offset=offset)]
    assert len(set(pages)) == 20

    assert get_rows(recommender.similar(150, n=5), "item_id similarity") == approx_rows(
        [row[:2] for row in text_neighbors[150][:5]]
    )
    recommender.export("neighbors", tmp_path / "neighbors.csv", 5, new=1)
    exported = pd.read_csv(tmp_path / "neighbors.csv")
    for query_item in (3, 150):
        assert list(exported[exported.item_id == query_item].neighbor_id) == list(
            recommender.similar(query_item, n=5, new=1).item_id
        )

    rng = random.Random(0)
    fetch_recommendations = sql_backend.fetch_recommendations
    for _ in range(12):
        request = {name: rng.choice(values) for name, values in RULES.items()}
        request |= {
            "user": rng.choice([1, 2, 999]),
            "items": rng.choice([None, [1, 150, 888]]),
            "new": rng.choice([1, 4]),
        }
        monkeypatch.setattr(sql_backend, "fetch_recommendations", fetch_recommendations)
        expected = recommender.top_items(engine="sql", **request)
        monkeypatch.setattr(sql_backend, "fetch_recommendations", None)
        assert recommender.top_items(**request) == approx_rows(expected, rel=1e-6, abs=1e-6)


@pytest.mark.slow
def test_fit_accepts_text_signal(open_recommender):
    recommender = open_recommender(generate_shop_events(0, taste=0.95))
    load_catalog(recommender)
    assert recommender.build(k=2, signals="text").fit.weights["text"] > 0
    assert recommender.top_items(1, new=2) == approx_rows(
        recommender.top_items(1, new=2, engine="sql"), rel=1e-6, abs=1e-6
    )
    assert [row.origin for row in recommender.top_items(1, 3, new=1)] == ["cf", "cf", "new"]


@pytest.mark.slow
def test_evaluate_reports_model_without_cold_start_quota(open_recommender):
    recommender = open_recommender(generate_shop_events(0))
    load_catalog(recommender)
    without_quota, with_quota = (recommender.evaluate(similarity="cosine", new=new).set_index("name") for new in (0, 5))
    assert (
        with_quota.ndcg["model without new"] == pytest.approx(without_quota.ndcg["model"]) != with_quota.ndcg["model"]
    )
    assert with_quota.ndcg["trending"] == pytest.approx(without_quota.ndcg["trending"])


def test_cold_start_item_with_text_id_in_integer_id_model(open_recommender):
    recommender = open_recommender([Event(1, 1), Event(1, 2), Event(2, 1)])
    recommender.load_items(pd.DataFrame({"item_id": ["1", "new-1"], "title": ["red mug", "blue mug"]}))
    recommender.build()
    assert [row.item_id for row in recommender.top_items(2, new=1)] == [2, "new-1"]


@pytest.mark.slow
def test_text_neighbors_unavailable_errors(open_recommender):
    recommender = open_recommender(parse_clicks(u1="A B", u2="A"))
    for options in ({"similarity": "text"}, {"text_neighbors": True}):
        with pytest.raises(OptionError, match="need titles or categories"):
            recommender.build(**options)
    with pytest.raises(OptionError, match="need titles or categories"):
        recommender.evaluate(new=1, split="last")
    recommender.load_items(pd.DataFrame({"item_id": ["A", "B"], "title": ["red", "blue"]}))
    for options, message in (
        ({"similarity": "text"}, "No two items share"),
        ({"similarity": "text", "by": "user"}, "only between items"),
        ({"similarity": "text", "together": "basket"}, "share words"),
        ({"text_neighbors": True, "by": "user"}, "lists from items"),
    ):
        with pytest.raises(OptionError, match=message):
            recommender.build(**options)
    recommender.build(similarity="auto")
    assert [row.item_id for row in recommender.top_items("u2", new=1)] == ["B"]
    recommender.build(similarity="cosine")
    for engine in ENGINES:
        for call in (recommender.recommend, recommender.similar):
            with pytest.raises(OptionError, match="requires text neighbors"):
                call("A", new=1, engine=engine)
    with pytest.raises(QueryError, match="requires text neighbors"):
        recommender.sql("FROM recommend('u2', new := 1)")

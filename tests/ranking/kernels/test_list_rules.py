"""Under any combination of list rules, every interface returns the list of the brute-force reference."""

import random

import numpy as np
import pandas as pd
import pytest

from itemcf_db import Recommender
from itemcf_db.database.quoting import quote_literal
from tests.helpers.events import (
    ENGINES,
    approx_rows,
    generate_events,
    get_list_rows,
    get_rows,
    load_random_catalog,
    parse_clicks,
)
from tests.reference.list_rules import CONDITIONS, select_greedily
from tests.reference.oracle import Oracle

ITEM_COUNT = 70
MODELS = [{"k": 3}, {"k": 40}, {"k": 4, "hot_weight": 0.5}, {"k": 8, "backfill": False}]
RULES = {
    "where": [None, *CONDITIONS],
    "boost": [{}, {"price > 2": 0.5}, {"price > 2": 0.1, "brand IS DISTINCT FROM 'a'": 3}],
    "exclude": [(), (0, 2, 5, 999)],
    "max_per": [{}, {"categories": 1}, {"categories": 3}, {"brand": 1}, {"categories": 2, "brand": 2}],
    "category_penalty": [0, 0, 0.3, 1],
    "repeats": [0, 0, 2, 20],
}


def compute_expected_lists(oracle, catalog, n, rules):
    return [
        (user, rank, *row)
        for user in sorted(oracle.histories)
        for rank, row in enumerate(
            select_greedily(oracle.candidates(user), oracle.repeats(user), catalog, n, tie=oracle.tie, **rules), 1
        )
    ]


def build_random_model(open_recommender, seed, path=None):
    events = generate_events(seed, 420, users=50, items=ITEM_COUNT, rated=0)
    model = {"similarity": "balanced"} | MODELS[seed % len(MODELS)]
    recommender = open_recommender(events, path)
    catalog = load_random_catalog(recommender, seed, ITEM_COUNT)
    recommender.build(**model)
    return recommender, Oracle(events, **model), catalog


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_random_rules_match_greedy_reference(open_recommender, seed):
    rng = random.Random(seed)
    recommender, oracle, catalog = build_random_model(open_recommender, seed)
    rules = {name: rng.choice(values) for name, values in RULES.items()}
    n = rng.choice([3, 6, 12])
    for engine in ENGINES:
        assert get_rows(recommender.recommend_all(n, engine=engine, **rules)) == approx_rows(
            compute_expected_lists(oracle, catalog, n, rules)
        )
    user = rng.choice([1, 2, 999])
    expected = select_greedily(oracle.candidates(user), oracle.repeats(user), catalog, n, tie=oracle.tie, **rules)
    assert get_list_rows(recommender.recommend(user, n=n, **rules)) == approx_rows(expected)

    del rules["repeats"]
    weights = {neighbor: weight for neighbor, weight, _ in oracle.nearest[1]}
    expected_neighbors = select_greedily([(*edge, "neighbor") for edge in weights.items()], [], catalog, n, **rules)
    assert get_rows(recommender.similar(1, n=n, **rules), "item_id similarity") == approx_rows(
        [(neighbor, weights[neighbor]) for neighbor, *_ in expected_neighbors]
    )


def test_sql_macros_match_greedy_reference(open_recommender):
    recommender, oracle, catalog = build_random_model(open_recommender, 0)
    rules = {"where": "price > 2", "exclude": [0, 3], "max_per": {"categories": 2}, "category_penalty": 0.5}
    arguments = f"""
        n := 6, item_filter := {quote_literal(rules["where"])}, exclude_items := [0, 3],
        max_per := map {{'categories': 2}}, category_penalty := 0.5
    """
    for call, candidates, repeats in (
        (f"recommend(4, {arguments}, repeats := 1)", oracle.candidates(4), oracle.repeats(4)),
        (f"recommend_for_items([1, 2], {arguments})", oracle.candidates(None, oracle.visit([1, 2])), []),
    ):
        actual = get_rows(recommender.sql(f"SELECT item_id::INT, score, origin FROM {call}"))
        assert actual == approx_rows(select_greedily(candidates, repeats, catalog, 6, repeats=1, **rules))


@pytest.mark.slow
def test_shorter_list_is_prefix_with_cap_and_penalty(open_recommender):
    """B, C and D exceed the cap, but still count toward E's category penalty, at any list length."""
    recommender = open_recommender(parse_clicks(u1="A B C D E F"))
    recommender.load_items(pd.DataFrame({"item_id": [*"ABCDEF"], "categories": [*"XXXXXY"], "brand": [*"ppppqr"]}))
    recommender.build()
    rules = {"max_per": {"brand": 1}, "category_penalty": 0.08}
    for n in (2, 3):
        assert recommender.recommend("u9", n=n, **rules)["item_id"].tolist() == ["A", "F", "E"][:n]
        assert recommender.recommend_all(n, users=["u9"], **rules)["item_id"].tolist() == ["A", "F", "E"][:n]


@pytest.mark.slow
@pytest.mark.parametrize("penalty", [0, 0.3])
@pytest.mark.parametrize("seed", range(3))
def test_kernel_matches_sql_when_caps_prune_most_items(seed, penalty):
    """The kernel generates candidates in deeper rounds and prunes capped items, while SQL ranks every candidate."""
    rng = np.random.default_rng(seed)
    events = pd.DataFrame({"user_id": rng.integers(0, 40, 900), "item_id": (600 * rng.random(900) ** 2).astype(int)})
    # The rare categories and brands rank low in every list.
    categories = [rng.choice(list("ABCDEFG"), 2, p=[0.6, 0.3, 0.06, 0.02, 0.01, 0.005, 0.005]) for _ in range(600)]
    brands = rng.geometric(0.5, 600)
    items = pd.DataFrame(
        {"item_id": range(600), "categories": ["|".join(set(names)) for names in categories], "brand": brands}
    )
    with Recommender() as recommender:
        recommender.load_clicks(events)
        recommender.load_items(items)
        recommender.build(similarity="cosine")
        for caps, length in (({"categories": 1}, 5), ({"categories": 2, "brand": 2}, 6), ({"brand": 1}, 9)):
            rules = {"max_per": caps, "category_penalty": penalty, "repeats": seed, "where": "item_id::INT % 9 > 0"}
            sql_lists, compiled_lists = (
                recommender.recommend_all(length, engine=engine, **rules) for engine in ENGINES
            )
            assert get_rows(compiled_lists) == approx_rows(get_rows(sql_lists))

"""One contract for every built-in measure, on both engines."""

import math
from collections import defaultdict

import numpy as np
import pytest

from itemcf_db.training.similarity.co_ratings import COLUMN_ROLES
from itemcf_db.training.similarity.measures import get_built_in_macros
from tests.helpers.events import ENGINES, approx_rows, fetch_neighbors, generate_events, get_rows
from tests.reference.oracle import Oracle

MEASURES = sorted(get_built_in_macros().keys() - {"ease", "refit", "none", "text"})
EVENTS = generate_events(1)


def assert_neighbors_match_oracle(rec, events, scale=(1, 5, 1), **options):
    oracle = Oracle(events, scale=scale, **options)
    assert len(oracle.neighbors()) > 10
    for engine in ENGINES:
        report = rec.build(engine=engine, **options)
        assert report.engine == engine
        assert fetch_neighbors(rec, oracle.by) == approx_rows(oracle.neighbors())
        assert report.not_finite == sum(not math.isfinite(similarity) for similarity, _ in oracle.pairs.values())
    return oracle


@pytest.mark.slow
@pytest.mark.parametrize("name", MEASURES)
def test_measure_compiles_and_matches_oracle_and_macro(open_recommender, name):
    rec = open_recommender(EVENTS)
    oracle = assert_neighbors_match_oracle(rec, EVENTS, similarity=name, k=5)
    actual = rec.sql(
        f"SELECT item_id::INT, neighbor_id::INT, similarity, support FROM {name}_similarity() ORDER BY 1, 2"
    )
    expected = [(*pair, *measured) for pair, measured in sorted(oracle.pairs.items())]
    assert get_rows(actual) == approx_rows(expected, rel=1e-9, abs=1e-12, nan_ok=True)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in MEASURES if get_built_in_macros()[name].parameters])
def test_parameters_reach_formula(open_recommender, name):
    params = {key: default * 0.7 + 0.1 for key, default in get_built_in_macros()[name].parameters.items()}
    assert_neighbors_match_oracle(
        open_recommender(EVENTS), EVENTS, similarity=name, params=params, k=4, neighborhood="target"
    )


@pytest.mark.parametrize("name", ["balanced", "adjusted_cosine", "pearson_baseline", "bm25", "log_likelihood"])
def test_by_user_swaps_users_and_items(open_recommender, name):
    assert_neighbors_match_oracle(open_recommender(EVENTS), EVENTS, similarity=name, by="user", k=5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "scale"),
    [("lira", (0.5, 5, 0.5)), ("lira", (0, 10, 1)), ("cosine", (-10, 10, 1)), ("tfidf", (0, 1, 1))],
)
def test_measure_matches_oracle_on_other_rating_scales(open_recommender, name, scale):
    low, high, step = scale
    levels = np.arange(low, high + step, step).tolist()
    events = generate_events(2, ratings=levels + [high] * 25)
    assert_neighbors_match_oracle(open_recommender(events), events, scale, similarity=name, value="rating", k=5)


def test_column_roles_cover_co_ratings(open_recommender):
    column_types = dict(get_rows(open_recommender(EVENTS).sql("DESCRIBE co_ratings"), "column_name column_type"))
    assert column_types == {name: "VARCHAR" if name.endswith("_id") else "DOUBLE" for name in COLUMN_ROLES}


def test_measure_macro_runs_before_first_build(open_recommender):
    query = "SELECT item_id::INT, neighbor_id::INT, similarity, support FROM jaccard_similarity() ORDER BY 1, 2"
    expected = [(*pair, *measured) for pair, measured in sorted(Oracle(EVENTS, similarity="jaccard").pairs.items())]
    assert get_rows(open_recommender(EVENTS).sql(query)) == approx_rows(expected)


@pytest.mark.parametrize("params", [{}, {"item_ridge": 0.4, "damping": 0.6, "source_power": 0.2, "target_power": 0.3}])
@pytest.mark.parametrize("neighborhood", ["source", "target"])
def test_ease_equals_ridge_regression_per_item(open_recommender, neighborhood, params):
    param_values = defaultdict(float, params)
    interactions = np.zeros((30, 24))
    for key in Oracle(EVENTS).training:
        interactions[key] = 1
    active_rows = interactions[interactions.any(axis=1)]
    sample_weights = (active_rows.sum(axis=1) / active_rows.sum(axis=1).mean()) ** -param_values["damping"]
    user_counts = interactions.sum(axis=0)
    weights = np.zeros((24, 24))
    for item in range(24):
        predictors = np.delete(active_rows, item, axis=1)
        penalties = np.delete(3 + param_values["item_ridge"] * user_counts, item)
        coefficients = np.linalg.solve(
            predictors.T * sample_weights @ predictors + np.diag(penalties),
            predictors.T * sample_weights @ active_rows[:, item],
        )
        weights[:, item] = np.insert(coefficients, item, 0)
    weights_by_query = weights if neighborhood == "source" else weights.T
    magnitudes = np.abs(weights_by_query)
    weights_by_query[magnitudes < np.sort(magnitudes)[:, [-6]]] = 0  # It is a view, so this prunes `weights`.
    weights *= (
        user_counts.clip(1)[:, None] ** param_values["source_power"]
        * user_counts.clip(1) ** -param_values["target_power"]
    )
    rec = open_recommender(EVENTS)
    rec.build(similarity="ease", params={"ridge": 3} | params, k=6, neighborhood=neighborhood, backfill=False)
    stored_weights = {(item, neighbor): weight for item, neighbor, _, weight, _ in fetch_neighbors(rec)}
    assert stored_weights == pytest.approx(
        {pair: weights_by_query[pair] for pair in zip(*weights_by_query.nonzero(), strict=True)}, rel=1e-5
    )
    seen = {event[:2] for event in EVENTS}
    scores = interactions @ weights
    expected = {pair: scores[pair] for pair in zip(*(scores > 1e-9).nonzero(), strict=True) if pair not in seen}
    for engine in ENGINES:
        actual = {row[:2]: row[2] for row in get_rows(rec.recommend_all(24, engine=engine), "user_id item_id score")}
        assert actual == pytest.approx(expected, abs=1e-6)

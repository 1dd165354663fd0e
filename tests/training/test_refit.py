"""`refit`: regression weights on the sparse neighbors."""

import numpy as np
import pandas as pd
import pytest

from itemcf_db import LimitError, OptionError, Recommender
from itemcf_db.engine import regression
from itemcf_db.training.fit import model_selection, signal_tables, signals
from itemcf_db.training.similarity import refit
from tests.helpers.events import ENGINES, approx_rows, fetch_neighbors, generate_events, get_rows
from tests.reference.oracle import Oracle

EVENTS = generate_events(4, 700, users=80, items=30)
PARAMS = {"ridge": 0.5, "damping": 0.4, "source_power": 0.2, "target_power": 0.3}


def solve_exact_weights(oracle):
    """Solve each target's ridge regression on its source items in closed form."""
    matrix = np.zeros((80, 30))
    for (user, item), pair in oracle.training.items():
        matrix[user, item] = pair.value
    matrix = matrix[matrix.any(axis=1)]
    sample_weights = (matrix != 0).sum(axis=1) ** -PARAMS["damping"]
    sample_weights /= sample_weights.mean()
    user_counts = (matrix != 0).sum(axis=0)
    weights = {}
    edges = [row[:2] if oracle.neighborhood == "source" else row[1::-1] for row in oracle.neighbors()]
    for target in {target for _, target in edges}:
        sources = [source for source, edge_target in edges if edge_target == target]
        predictors = matrix[:, sources]
        gram = predictors.T * sample_weights @ predictors + np.diag(PARAMS["ridge"] * user_counts[sources])
        coefficients = np.linalg.solve(gram, predictors.T * sample_weights @ matrix[:, target])
        scaled = (
            coefficients
            * user_counts[sources] ** PARAMS["source_power"]
            * user_counts[target] ** -PARAMS["target_power"]
        )
        pairs = [(source, target) if oracle.neighborhood == "source" else (target, source) for source in sources]
        weights |= zip(pairs, scaled, strict=True)
    return weights


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"neighborhood": "source"}, {"neighborhood": "target", "value": "rating"}])
def test_coordinate_descent_converges_to_ridge_regression(open_recommender, monkeypatch, options):
    neighbor_params = {"user_power": 0.5, "item_power": 0.4, "shrink": 5}
    expected = solve_exact_weights(Oracle(EVENTS, params=neighbor_params, k=6, **options))
    rec = open_recommender(EVENTS)

    def build_weights(engine):
        rec.build(similarity="refit", params=PARAMS, k=6, engine=engine, **options)
        return {(item, neighbor): weight for item, neighbor, _, weight, _ in fetch_neighbors(rec)}

    approximate = build_weights("sql")
    assert approximate == build_weights("compiled")
    assert np.corrcoef([[approximate[pair], weight] for pair, weight in expected.items()], rowvar=False)[0, 1] > 0.7
    assert get_rows(rec.recommend_all(engine=ENGINES[0])) == approx_rows(get_rows(rec.recommend_all(engine=ENGINES[1])))
    monkeypatch.setattr(regression, "PASS_COUNT", 300)
    assert build_weights("sql") == pytest.approx(expected, abs=1e-5)


def test_no_pairs_gives_popular_items(open_recommender):
    rec = open_recommender(EVENTS)
    assert rec.build(similarity="refit", min_support=999).neighbors == 0
    assert set(rec.recommend(1).origin) == {"hot"}


@pytest.mark.parametrize("options", [{"scoring": "mean"}, {"params": {"ridge": 0}}, {"by": "user"}])
def test_incompatible_refit_options_error(open_recommender, options):
    with pytest.raises(OptionError, match="refit"):
        open_recommender(EVENTS[:20]).build(similarity="refit", **options)


def generate_series_clicks():
    """Each user has five items of their taste cluster, and all eight parts of one series."""
    generator = np.random.default_rng(0)
    pairs = []
    for user in range(1500):
        taste = user % 10
        pairs += [(user, 100 + 12 * taste + offset) for offset in generator.choice(12, 5, replace=False)]
        pairs += [(user, 8 * series + part) for series in generator.choice(12, 1) for part in range(8)]
    return pd.DataFrame(pairs, columns=["user_id", "item_id"])


@pytest.mark.slow
def test_refit_signal_is_candidate_only_for_midsize_log_without_timestamps(monkeypatch):
    def list_candidate_tables(log):
        table_names = []

        def record_tables(db, model, names, run):
            table_names.extend(names)

        monkeypatch.setattr(signal_tables, "store_neighbor_tables", record_tables)
        with Recommender() as rec:
            rec.load_clicks(log)
            rec.build()
        return table_names

    assert "refit" not in list_candidate_tables(generate_series_clicks())
    monkeypatch.setattr(signals, "UNTIMED_EVENT_COUNTS", range(10_000, 20_000))
    assert "refit" in list_candidate_tables(generate_series_clicks())
    timed_clicks = generate_series_clicks().assign(timestamp=lambda log: 10**9 + log.index * 7919 % 10**6)
    assert "refit" not in list_candidate_tables(timed_clicks)


@pytest.mark.slow
def test_refit_signal_memory_error_suggests_plain_model(monkeypatch):
    monkeypatch.setattr(signals, "UNTIMED_EVENT_COUNTS", range(10_000, 20_000))
    monkeypatch.setattr(refit, "BYTES_PER_EDGE", 10**12)
    with Recommender() as rec:
        rec.load_clicks(generate_series_clicks())
        with pytest.raises(LimitError, match=r"refit needs .* plain model"):
            rec.build()
        assert rec.build(similarity="balanced").neighbors > 0


@pytest.mark.slow
def test_refit_signal_stores_stronger_half_of_weights_normalized(monkeypatch):
    monkeypatch.setattr(regression, "PASS_COUNT", 300)  # The order of the first passes differs.
    weights = {"popularity": 0.5, "refit": 2}

    def select_fixed_weights(selector, cases):
        return {selector._signals_by_name[name]: weight for name, weight in weights.items()}

    monkeypatch.setattr(model_selection._WeightSelector, "_select_untimed_weights", select_fixed_weights)
    with Recommender() as rec:
        rec.load_clicks(generate_series_clicks().sample(frac=0.8, random_state=0))
        rec.model("plain").build(similarity="refit", k=30)
        assert rec.build(signals=["refit"], k=30).fit.weights == weights
        query = "SELECT query_key, neighbor_key, {} AS weight FROM {} ORDER BY ALL"
        share = "similarity / sum(similarity) OVER (PARTITION BY query_key)"
        rank = "rank() OVER (PARTITION BY query_key ORDER BY similarity DESC)"
        expected = rec.sql(query.format(share, f"(FROM plain.top_neighbors WHERE similarity > 0 QUALIFY {rank} <= 15)"))
        assert len(expected) < len(rec.sql("FROM plain.top_neighbors WHERE similarity > 0"))
        assert get_rows(rec.sql(query.format("similarity", "cf_model.signal_neighbors"))) == approx_rows(
            get_rows(expected)
        )
        by_sql, compiled = (rec.recommend_all(users=range(50), engine=engine) for engine in ENGINES)
        assert get_rows(by_sql) == approx_rows(get_rows(compiled))

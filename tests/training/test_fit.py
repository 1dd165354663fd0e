"""The default model: a score of several signals, with weights that `build` fits."""

import random
from dataclasses import replace

import pandas as pd
import pytest

from itemcf_db import OptionError
from itemcf_db.evaluation import backtest
from itemcf_db.training.build import build_model
from itemcf_db.training.fit import validation
from tests.helpers.events import (
    DAY,
    ENGINES,
    START,
    approx_rows,
    generate_shop_events,
    get_list_rows,
    get_rows,
    insert_events,
    load_random_catalog,
)
from tests.ranking.kernels.test_index import RULES
from tests.reference.fitted_score import FittedOracle
from tests.reference.oracle import Event

EVENTS = generate_shop_events(0)
POST_BUILD_EVENTS = [Event(1, 3), Event(1, 777), Event(555, 2), Event(556, 777)]


def fetch_weights(rec):
    return dict(get_rows(rec.sql("SELECT name, weight FROM signals WHERE weight <> 0")))


@pytest.fixture
def fitted(open_recommender):
    rec = open_recommender(EVENTS)
    return rec, rec.build(k=20).fit


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_lists_and_signal_terms_match_oracle(open_recommender, engine):
    rec = open_recommender(EVENTS, engine=engine)
    fit = rec.build(k=20).fit
    assert {"trend", "fresh"} < fit.weights.keys()
    assert fetch_weights(rec) == {name: weight for name, weight in fit.weights.items() if weight}
    insert_events(rec, POST_BUILD_EVENTS)
    oracle = FittedOracle(EVENTS, fit, POST_BUILD_EVENTS, k=20)
    all_lists = rec.recommend_all()
    for user in (0, 1, 2, 555, 556):
        expected = approx_rows(oracle.recommend(user), rel=1e-5)
        assert get_rows(rec.recommend(user), "item_id score") == expected
        assert get_rows(all_lists[all_lists.user_id == user], "item_id score") == expected
        item = oracle.recommend(user)[3][0]
        contributions = rec.explain(user, item).groupby("signal", sort=False).contribution.sum()
        assert contributions.to_dict() == pytest.approx(oracle.terms(user, item), rel=1e-5)
        assert contributions.is_monotonic_decreasing
    assert get_rows(rec.recommend("nobody"), "item_id score") == approx_rows(oracle.recommend("nobody"), rel=1e-5)
    assert list(rec.sql("SELECT item_id::INT AS id FROM hot_items LIMIT 10").id) == list(
        rec.recommend("nobody").item_id
    )


@pytest.mark.slow
def test_index_matches_sql_under_random_rules(fitted):
    rec, _ = fitted
    generator = random.Random(0)
    load_random_catalog(rec, 0, 125)
    insert_events(rec, POST_BUILD_EVENTS)
    for _ in range(30):
        rules = {name: generator.choice(values) for name, values in RULES.items()}
        user = generator.choice([1, 2, 555, 999, None])
        session_items = generator.choices([*range(9), 888], k=generator.randint(0, 4))
        request = {
            "user": user,
            "items": session_items or (None if user else [5]),
            "n": generator.choice([3, 12, 200]),
            **rules,
        }
        request["popularity_scale"] = generator.choice([1, 1, 0, 0.4, 2])
        request["repeats"] = generator.choice([0, 2]) if user else 0
        assert rec.top_items(**request) == approx_rows(rec.top_items(engine="sql", **request), rel=1e-6, abs=1e-6)


@pytest.mark.slow
def test_fitted_model_has_neighbors_of_balanced(fitted):
    rec, _ = fitted
    plain = rec.model("plain")
    plain.build(similarity="balanced", k=20)
    pd.testing.assert_frame_equal(rec.sql("FROM neighbors ORDER BY ALL"), rec.sql("FROM plain.neighbors ORDER BY ALL"))
    pd.testing.assert_frame_equal(rec.similar(5), plain.similar(5))
    assert rec.sql("FROM plain.signals").empty


@pytest.mark.slow
def test_fitted_score_beats_trending_and_balanced(open_recommender):
    results = open_recommender(EVENTS).evaluate(similarity=["auto", "balanced"]).set_index("name")
    assert results.gain_low["auto"] > 0
    assert results.ndcg["auto"] > 1.2 * results.ndcg["balanced"]


@pytest.mark.slow
def test_report_shows_weights_half_life_and_baseline(fitted):
    _, fit = fitted
    assert fit.fitted > fit.baseline_ndcg
    assert DAY / 4 < fit.half_life * DAY / 86400 < 8 * DAY
    for fragment in (
        f"{fit.weights['fresh']:.3f}  ",
        "Trend half-life:",
        f"against {fit.baseline_ndcg:.3g} for trending",
    ):
        assert fragment in str(fit)
    assert fit.descriptions.keys() == (fit.weights | fit.session_weights | fit.new_user_weights).keys()
    assert all(fit.descriptions.values())


@pytest.mark.slow
def test_fitted_score_matches_trend_without_personal_preferences(open_recommender):
    results = open_recommender(generate_shop_events(1, taste=0)).evaluate().set_index("name")
    assert results.gain_high["model"] > 0


@pytest.mark.slow
def test_fit_is_independent_of_run_engine_and_event_order(open_recommender, fitted):
    rec, fit = fitted
    shuffled_rec = open_recommender(random.Random(0).sample(EVENTS, len(EVENTS)))
    assert shuffled_rec.build(k=20, engine="compiled", threads=1).fit == fit == rec.build().fit
    assert get_list_rows(shuffled_rec.recommend(7)) == approx_rows(get_list_rows(rec.recommend(7)))


@pytest.mark.slow
def test_large_log_fits_on_sample_and_builds_on_all_events(open_recommender, fitted, monkeypatch):
    unsampled_rec, unsampled_fit = fitted
    monkeypatch.setattr(validation, "MAX_SAMPLE_EVENTS", len(EVENTS) // 2)
    rec = open_recommender(EVENTS)
    fit = rec.build(k=20).fit
    assert fit.weights != unsampled_fit.weights
    query = "FROM neighbors ORDER BY ALL"
    pd.testing.assert_frame_equal(rec.sql(query), unsampled_rec.sql(query))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_fit_without_timestamps_is_not_worse_than_balanced(open_recommender, seed):
    events = generate_shop_events(seed, timed=False, days=4)
    rec = open_recommender(events)
    fit = rec.build().fit
    assert fit.periods == 0
    assert fit.weights.keys() <= {"popularity", "neighbors"}
    if fit.weights:
        expected = FittedOracle(events, fit).recommend(4)
        assert get_rows(rec.recommend(4), "item_id score") == approx_rows(expected, rel=1e-5)
    results = rec.evaluate(similarity=["auto", "balanced"]).set_index("name")
    assert results.ndcg["auto"] > 0.98 * results.ndcg["balanced"]


@pytest.mark.slow
def test_too_little_data_falls_back_to_balanced(open_recommender):
    rec = open_recommender(EVENTS[:100])
    assert "too little data" in str(rec.build())
    rows = get_list_rows(rec.recommend(EVENTS[0].user))
    rec.build(similarity="balanced")
    assert rows == get_list_rows(rec.recommend(EVENTS[0].user))


def collect_backtest_fits(rec, monkeypatch):
    reports = []

    def build_and_record(*arguments, **options):
        reports.append(build_model(*arguments, **options))
        return reports[-1]

    with monkeypatch.context() as patch:
        patch.setattr(backtest, "build_model", build_and_record)
        rec.evaluate(cutoff=START + 45 * DAY)
    return [report.fit for report in reports if report.fit]


@pytest.mark.slow
def test_test_period_does_not_leak_into_fit(open_recommender, monkeypatch):
    def collect_fits():
        scrambled = [
            event._replace(item=event.user % 3) if event.time >= START + 45 * DAY else event for event in EVENTS
        ]
        return [collect_backtest_fits(open_recommender(events), monkeypatch) for events in (EVENTS, scrambled)]

    original_fits, scrambled_fits = collect_fits()
    assert original_fits == scrambled_fits != []
    # The same check must detect an injected leak: a quarter of the test rows are also trained on.
    store_events = backtest.Backtest._insert_events

    def store_with_leak(self, query, *arguments, **options):
        leaking_query = query.replace("WHERE NOT is_test", "WHERE NOT is_test OR arrival % 4 = 0")
        store_events(self, leaking_query, *arguments, **options)

    monkeypatch.setattr(backtest.Backtest, "_insert_events", store_with_leak)
    leaked_fits, scrambled_fits = collect_fits()
    assert leaked_fits != scrambled_fits


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [{"history_decay": 0.5}, {"hot_weight": 0.2}, {"normalize": "sum"}, {"value": "binary"}, {"by": "user"}]
)
def test_manual_score_option_selects_plain_model(fitted, options):
    rec, _ = fitted
    report = rec.build(**options)
    rows = get_list_rows(rec.recommend(3))
    assert (report.settings.similarity, report.fit, fetch_weights(rec)) == ("balanced", None, {})
    rec.model("plain").build(similarity="balanced", k=report.settings.k, **options)
    assert rows == get_list_rows(rec.model("plain").recommend(3))


@pytest.mark.slow
def test_horizon_sets_folds_and_requires_auto(open_recommender):
    rec = open_recommender(EVENTS)
    default_report = rec.build()
    weekly_report = rec.build(horizon="7d")
    assert weekly_report.settings == replace(default_report.settings, horizon="7d") == rec.build().settings
    assert weekly_report.fit.baseline_ndcg != default_report.fit.baseline_ndcg
    with pytest.raises(OptionError, match="gives a plain model"):
        rec.build(horizon="1d", similarity="cosine")
    with pytest.raises(OptionError, match="require timestamps"):
        open_recommender(generate_shop_events(0, 200, timed=False)).build(horizon="1d")


@pytest.mark.slow
def test_late_as_of_does_not_change_fit(fitted):
    rec, fit = fitted
    expected = get_list_rows(rec.recommend(3))
    assert rec.build(k=20, as_of=START + 900 * DAY).fit == fit
    assert get_list_rows(rec.recommend(3)) == expected


@pytest.mark.slow
def test_named_model_is_fitted_and_dropped(fitted):
    rec, fit = fitted
    assert rec.model("other").build(k=20).fit == fit
    assert get_list_rows(rec.model("other").recommend(3)) == get_list_rows(rec.recommend(3))
    rec.models(drop="other")
    assert rec.sql("FROM duckdb_schemas() WHERE schema_name = 'other'").empty


CUSTOM_SIGNALS = {
    "promoted": "CREATE MACRO promoted_signal(likes) AS TABLE SELECT item_id, 1 AS strength FROM items WHERE promoted",
    "last": """
        CREATE MACRO last_signal(history) AS TABLE SELECT *, (steps_back = 0)::INT AS amount FROM query_table(history);
        COMMENT ON MACRO TABLE last_signal IS 'What follows the last click. Signal: through=sequence.'
    """,
}


@pytest.mark.slow
def test_custom_signals_are_fitted_and_explained(open_recommender, tmp_path):
    generator = random.Random(0)
    last_items = {}
    events = []
    for event in EVENTS:
        follows = event.user in last_items and generator.random() < 0.5
        last_items[event.user] = (last_items[event.user] + 1) % 120 if follows else event.item
        events.append(event._replace(item=last_items[event.user]))
    rec = open_recommender(events)
    rec.load_items(pd.DataFrame({"item_id": range(120), "promoted": [item % 9 == 0 for item in range(120)]}))
    insert_events(rec, [Event(event.user, 9 * generator.randrange(13), None, event.time) for event in EVENTS[-1000::2]])
    for name, definition in CUSTOM_SIGNALS.items():
        (tmp_path / f"{name}.sql").write_text(definition)
    report = rec.build(signals=[tmp_path / f"{name}.sql" for name in CUSTOM_SIGNALS])
    assert min(report.fit.weights[name] for name in CUSTOM_SIGNALS) > 0.05
    assert "--signal promoted --signal last" in str(report.settings)
    assert rec.sql("SELECT about FROM signals WHERE name = 'last'").about[0] == "What follows the last click."
    assert (report.fit.descriptions["last"], report.fit.descriptions["promoted"]) == ("What follows the last click", "")
    for user in range(5):
        top_items = rec.top_items(user)
        assert top_items == approx_rows(rec.top_items(user, engine="sql"))
        assert rec.explain(user, top_items[0].item_id).contribution.sum() == pytest.approx(top_items[0].score)
    assert rec.build().fit == report.fit


@pytest.mark.slow
@pytest.mark.parametrize(
    ("definition", "message"),
    [
        ("odd_signal(likes) AS TABLE SELECT item_id FROM query_table(likes)", "strength"),
        (
            "odd_signal(likes) AS TABLE SELECT DISTINCT item_id, -1 AS strength FROM query_table(likes)",
            "not a finite number >= 0",
        ),
        ("odd_signal(likes) AS TABLE SELECT item_id, 1 AS strength FROM query_table(likes)", "several rows"),
        ("odd_signal(history) AS TABLE SELECT *, 1 AS amount FROM query_table(history) WHERE age > 5", "filters"),
        ("odd_signal(history) AS TABLE SELECT *, -age AS amount FROM query_table(history)", "not a finite number >= 0"),
        ("trend_signal(likes) AS TABLE SELECT 1", "built-in"),
        ("odd(likes) AS TABLE SELECT 1", "exactly one signal"),
    ],
)
def test_invalid_signal_error_keeps_model(open_recommender, tmp_path, definition, message):
    rec = open_recommender(EVENTS[:1500])
    rec.build(similarity="cosine")
    expected = get_list_rows(rec.recommend(3))
    (tmp_path / "odd.sql").write_text(f"CREATE MACRO {definition}")
    with pytest.raises(OptionError, match=message):
        rec.build(similarity="auto", signals=tmp_path / "odd.sql")
    assert get_list_rows(rec.recommend(3)) == expected

"""Neighbors, lists and predictions, compared with the oracle across the model options."""

import random
import re

import pandas as pd
import pytest

from tests.helpers.events import (
    DAY,
    ENGINES,
    START,
    approx_rows,
    events_to_frame,
    fetch_neighbors,
    generate_events,
    get_list_rows,
    get_rows,
    insert_events,
)
from tests.reference.oracle import Event, Oracle

OPTION_VALUES = {
    "k": [2, 4, 100],
    "normalize": ["none", "sum", "max"],
    "min_support": [1, 1, 2],
    "min_similarity": [0, 0, 0.02],
    "min_neighbors": [1, 1, 2],
    "similarity_power": [1, 0.5, 2],
    "min_rating": [None, "none", 2],
    "max_user_items": [10_000, 7],
    "train_window": [None, 20 * DAY],
    "as_of": [None, START + 24 * DAY],
    "backfill": [True, True, False],
    "hot_by": ["users", "events"],
    "hot_window": [None, 4 * DAY],
    "hot_weight": [0, 0, 0.7],
}
RECENCY_OPTION_VALUES = {"history_decay": [1, 0.6], "half_life": [None, 5 * DAY]}
MODEL_FAMILIES = [
    {"similarity": "balanced"},
    {"similarity": "balanced", "by": "user"},
    {"similarity": "cooccurrence", "neighborhood": "target", "events": "clicks"},
    {"similarity": "cooccurrence", "events": "ratings"},
    {"similarity": "sequence"},
    {"similarity": "cosine", "event_weight": {"buy": 5, "view": 0.5}},
    {"similarity": "cosine", "value": "log_weight"},
    {"similarity": "cosine", "value": "rating"},
    *(
        {"similarity": "msd", "scoring": scoring, "by": by}
        for scoring in ("mean", "centered", "baseline")
        for by in ("item", "user")
    ),
]


def sample_model_options(seed):
    rng = random.Random(seed)
    family = MODEL_FAMILIES[seed % len(MODEL_FAMILIES)]
    choices = OPTION_VALUES if family.get("by") == "user" else OPTION_VALUES | RECENCY_OPTION_VALUES
    options = {name: rng.choice(values) for name, values in choices.items()}
    return {name: value for name, value in options.items() if value is not None} | family


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2 * len(MODEL_FAMILIES)))
def test_random_model_matches_oracle(open_recommender, seed):
    options = sample_model_options(seed)
    events = generate_events(seed, 320, rated=0.6)
    # These add users, items, and events for known pairs. Ages are still measured from the end of the build's data.
    events_after_build = generate_events(seed + 100, 40, users=33, items=27, rated=0.6, days=33) if seed % 3 else []
    oracle = Oracle(events, events_after_build, **options)
    recommender = open_recommender(events)
    recommender.build(engine=ENGINES[seed // len(MODEL_FAMILIES)], **options)
    insert_events(recommender, events_after_build)
    assert fetch_neighbors(recommender, oracle.by) == approx_rows(oracle.neighbors())
    for engine in ENGINES:
        assert get_rows(recommender.recommend_all(8, engine=engine)) == approx_rows(oracle.lists(8))
    user = events_after_build[0].user if events_after_build else 3
    assert get_list_rows(recommender.recommend(user, n=30)) == approx_rows(oracle.candidates(user))


@pytest.mark.slow
@pytest.mark.parametrize("by", ["item", "user"])
@pytest.mark.parametrize(
    ("neighborhood", "scoring"),
    [("source", "sum"), ("target", "centered"), ("target", "baseline"), ("rated", "mean"), ("rated", "baseline")],
)
def test_predictions_match_oracle(open_recommender, by, neighborhood, scoring):
    options = {"similarity": "msd", "k": 3, "by": by, "neighborhood": neighborhood, "scoring": scoring}
    options["min_neighbors"] = 2 if scoring == "baseline" else 1
    events = generate_events(4, rated=0.9)
    events_after_build = generate_events(5, 30, users=32, items=26)
    oracle = Oracle(events, events_after_build, **options)
    recommender = open_recommender(events)
    recommender.build(**options)
    insert_events(recommender, events_after_build)
    pairs = [(user, item) for item in range(27) for user in range(33)] + [(1, 1)]
    for engine in ENGINES:
        predictions = recommender.predict(pairs=pd.DataFrame(pairs, columns=["user_id", "item_id"]), engine=engine)
        assert get_rows(predictions) == approx_rows([(*pair, oracle.predict(*pair)) for pair in pairs])
    # A single prediction fits the biases only if no neighbor contributes, so these pairs cover both cases.
    for pair in [(31, 2), *pairs[::150]]:
        assert get_rows(recommender.predict(*pair)) == approx_rows([(*pair, oracle.predict(*pair))])


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"similarity": "cosine", "by": "user"}])
def test_recommendations_view_bounds_intermediate_rows(open_recommender, options):
    def get_max_operator_rows(query):
        plan = recommender.sql(f"EXPLAIN (ANALYZE, FORMAT json) {query}").iloc[0, 1]
        return max(map(int, re.findall(r'"(?:operator_cardinality|intermediate_rows)": (\d+)', plan)))

    event_count = 4000
    user_count = 1000
    recommender = open_recommender(generate_events(2, event_count, users=user_count, items=60))
    recommender.build(k=5, **options)
    assert get_max_operator_rows("FROM recommendations WHERE user_id = '7'") <= max(event_count, user_count * 5)
    assert event_count < get_max_operator_rows("FROM recommendations") < event_count * user_count / 20


@pytest.mark.parametrize("timed", [True, False])
def test_feedback_matches_oracle(open_recommender, timed):
    events = generate_events(6, 400, users=8, items=10, rated=0.4, timed=timed)
    events += events[:60]
    recommender = open_recommender(events)
    options = {"event_weight": {"buy": 4}}
    recommender.build(**options)
    feedback = recommender.sql("SELECT user_id::INT, item_id::INT, value, liked, events FROM feedback ORDER BY 1, 2")
    pairs = Oracle(events, **options).feedback(events)
    assert get_rows(feedback) == [(*key, pair.value, pair.liked, pair.events) for key, pair in sorted(pairs.items())]


@pytest.mark.parametrize("options", [{"history_decay": 0.3}, {"similarity": "msd", "scoring": "mean"}])
def test_session_is_scored_as_history(open_recommender, options):
    events = generate_events(7)
    oracle = Oracle(events, **options)
    recommender = open_recommender(events)
    session_items = [4, 0, 999, 9, 4]
    recommender.build(**options)
    expected = oracle.candidates(None, oracle.visit(session_items))[:10]
    assert get_list_rows(recommender.recommend(items=session_items)) == approx_rows(expected)


def test_untimed_events_keep_load_order(open_recommender):
    events = generate_events(8, rated=0, timed=False)
    options = {"similarity": "sequence", "history_decay": 0.5}
    recommender = open_recommender(events)
    recommender.build(**options)
    assert get_rows(recommender.recommend_all()) == approx_rows(Oracle(events, **options).lists(10))


def test_view_batch_and_single_list_agree_after_load(open_recommender):
    events = generate_events(9)
    events_after_build = [Event(77, 1, 5, START), Event(77, 500, 5, START + DAY), Event(2, 3, 4, START)]
    oracle = Oracle(events, events_after_build, k=3, history_decay=0.5)
    recommender = open_recommender(events)
    recommender.build(k=3, history_decay=0.5)
    recommender.load_ratings(events_to_frame(events_after_build))
    view = recommender.sql("SELECT user_id::INT, rank, item_id::INT, score, origin FROM recommendations ORDER BY 1, 2")
    assert get_rows(view) == get_rows(recommender.recommend_all()) == approx_rows(oracle.lists(10))
    assert get_list_rows(recommender.recommend(77)) == approx_rows(oracle.candidates(77)[:10])
    assert recommender.explain(77, 500)["reason"].tolist() == ["seen"]


def test_timestamp_outlier_does_not_shift_hot_window(open_recommender):
    events = generate_events(10)
    recommender = open_recommender([*events, Event(0, 0, 1, START + 9000 * DAY)])
    recommender.build(hot_window="3d")
    hot_counts = get_rows(recommender.sql("SELECT item_id::INT, hot_count FROM hot_items WHERE hot_count > 0"))
    expected_counts = Oracle(events, hot_window=3 * DAY).hot_counts
    assert dict(hot_counts) == {item: count for item, count in expected_counts.items() if count}


@pytest.mark.slow
def test_rebuild_discards_previous_model_state(open_recommender):
    events = generate_events(11, rated=0.8)
    recommender = open_recommender(events)
    recommender.build(similarity="pearson_baseline", scoring="baseline", by="user", train_window="9d", hot_window="1d")
    recommender.build(similarity="balanced")
    assert get_rows(recommender.recommend_all()) == approx_rows(Oracle(events).lists(10))
    assert recommender.predict(1, 2)["prediction"].item() == pytest.approx(Oracle(events).predict(1, 2))


def test_untimed_ratings_precede_untimed_clicks(open_recommender):
    events = [event for rated in (1, 0) for event in generate_events(12 + rated, 120, rated=rated, timed=False)]
    recommender = open_recommender(events)
    options = {"similarity": "sequence", "history_decay": 0.5}
    recommender.build(**options)
    assert get_rows(recommender.recommend_all()) == approx_rows(Oracle(events, **options).lists(10))

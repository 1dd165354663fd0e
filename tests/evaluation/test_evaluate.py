"""`evaluate` matches the reference implementation, trained on the training set only."""

import re
from datetime import timedelta
from math import sqrt
from statistics import fmean

import pytest
from pandas.testing import assert_frame_equal

from itemcf_db import Recommender
from itemcf_db.evaluation import backtest, tuner
from itemcf_db.options.parsers import parse_timedelta
from tests.helpers.events import (
    DAY,
    START,
    events_to_frame,
    generate_events,
    get_rows,
    load_random_catalog,
    parse_ratings,
)
from tests.reference.list_rules import select_greedily
from tests.reference.metrics import (
    PER_USER,
    average_metrics,
    compute_cases,
    compute_catalog_metrics,
    compute_diversity,
    get_ground_truth,
    get_top_items,
)
from tests.reference.oracle import Event, Oracle

EVENTS = generate_events(1, 420, users=50, items=40)
CUTOFF = START + 22 * DAY


def get_pair(event):
    return event.user, event.item


def split_by_time(events, cutoff=CUTOFF, horizon=99 * DAY):
    train = [event for event in events if event.time < cutoff]
    test = [event for event in events if cutoff <= event.time < cutoff + horizon]
    return train, test


def split_by_last_item(events):
    """Hold out each user's last distinct item, unless it is their only one."""
    distinct_pairs = dict.fromkeys(get_pair(event) for event in sorted(events, key=lambda event: event.time))
    last_item_by_user = dict(distinct_pairs.keys())
    splittable_users = {event.user for event in events if event.item != last_item_by_user[event.user]}
    test_pairs = {(user, last_item_by_user[user]) for user in splittable_users}
    train = [event for event in events if get_pair(event) not in test_pairs]
    test = [event for event in events if get_pair(event) in test_pairs]
    return train, test


def split_by_test_file(events):
    """Hold out every fifth event. An event is training data if it precedes all the test events of its pair."""
    test = events[::5]
    train = [
        event
        for event in events
        if all(event.time < test_event.time for test_event in test if get_pair(test_event) == get_pair(event))
    ]
    return train, test


def compute_oracle_metrics(oracle, ground_truth, list_length):
    return average_metrics(compute_cases(oracle, ground_truth, list_length), list_length)


def assert_row_matches(result, row_name, expected):
    assert result.set_index("name").loc[row_name, list(expected)].to_dict() == pytest.approx(expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("split_events", "split_options"),
    [
        (split_by_time, {"cutoff": CUTOFF}),
        (split_by_last_item, {"split": "last"}),
        (split_by_test_file, {"test": events_to_frame(EVENTS[::5])}),
    ],
)
def test_holdout_does_not_leak_into_model_or_baselines(open_recommender, split_events, split_options):
    options = {"similarity": "pearson", "scoring": "centered", "k": 4, "hot_window": 5 * DAY}
    rec = open_recommender(EVENTS)
    rec.build(**options)  # This model is trained on all the events, so `evaluate` must reuse only its settings.
    result = rec.evaluate(5, **split_options)

    train, test = split_events(EVENTS)
    oracle = Oracle(train, **options)
    tests_seen_items = split_events is split_by_test_file
    ground_truth = get_ground_truth(oracle, test, repeats=tests_seen_items)
    assert_row_matches(result, "model", compute_oracle_metrics(oracle, ground_truth, 5))

    errors = [
        oracle.predict(user, item) - pair.rating
        for (user, item), pair in oracle.feedback(test).items()
        if tests_seen_items or item not in oracle.histories.get(user, {})
    ]
    rating_metrics = {"rmse": sqrt(fmean(error * error for error in errors)), "mae": fmean(map(abs, errors))}
    assert_row_matches(result, "model", rating_metrics)

    popular = Oracle(train, similarity="none")
    assert_row_matches(result, "popular", compute_oracle_metrics(popular, ground_truth, 5))
    window = re.search(r"--hot-window (\w+)", result.set_index("name").loc["trending", "settings"])[1]
    trending = Oracle(train, similarity="none", hot_window=parse_timedelta(window))
    assert_row_matches(result, "trending", compute_oracle_metrics(trending, ground_truth, 5))


@pytest.mark.slow
def test_pooled_metrics_catalog_metrics_and_user_counts(open_recommender):
    _, known_user_test = split_by_time(EVENTS)
    cold_user_events = [event._replace(user=event.user + 100) for event in known_user_test[:6]]
    events = EVENTS + cold_user_events
    rec = open_recommender(events)
    catalog = load_random_catalog(rec, 0, 40)

    train, test = split_by_time(events)
    oracle = Oracle(train, k=2)
    ground_truth = get_ground_truth(oracle, test)
    all_users = {event.user for event in events}
    lists = {user: get_top_items(oracle, user, 6) for user in all_users}
    hit_count = sum(len(relevant_items & set(lists[user])) for user, relevant_items in ground_truth.items())
    origins = [origin for user in all_users for _, _, origin in oracle.candidates(user)[:6]]
    item_popularity = {event.item: oracle.audience[event.item] for event in train}
    expected = compute_catalog_metrics(lists.values(), item_popularity, len(oracle.histories)) | {
        "diversity": compute_diversity(lists.values(), catalog),
        "pooled_precision": hit_count / len(origins),
        "pooled_recall": hit_count / sum(map(len, ground_truth.values())),
        "test_coverage": len(set().union(*lists.values())) / len(set().union(*ground_truth.values())),
        "backfill_share": origins.count("hot") / len(origins),
        "users_tested": len(ground_truth),
        "users_cold": len(ground_truth.keys() - oracle.histories.keys()),
        "users_skipped": len(all_users) - len(ground_truth),
    }
    assert expected["users_cold"] > 0
    assert_row_matches(rec.evaluate(6, similarity="balanced", k=2, cutoff=CUTOFF), "model", expected)

    known_user_ground_truth = {user: items for user, items in ground_truth.items() if user in oracle.histories}
    result = rec.evaluate(6, similarity="balanced", k=2, cutoff=CUTOFF, cold=False)
    assert_row_matches(result, "model", compute_oracle_metrics(oracle, known_user_ground_truth, 6))


@pytest.mark.slow
def test_rolling_folds_pool_users(open_recommender):
    cases = []
    for fold_index in range(2):
        train, test = split_by_time(EVENTS, CUTOFF + 3 * fold_index * DAY, 3 * DAY)
        oracle = Oracle(train)
        cases += compute_cases(oracle, get_ground_truth(oracle, test), 10)
    result = open_recommender(EVENTS).evaluate(similarity="balanced", cutoff=CUTOFF, horizon="3d", folds=2)
    assert_row_matches(result, "model", average_metrics(cases, 10) | {"users_tested": len(cases)})


@pytest.mark.slow
def test_kfold_tests_each_pair_once(open_recommender):
    one_event_per_user = [event._replace(user=user, rating=5) for user, event in enumerate(EVENTS[:90])]
    result = open_recommender(one_event_per_user).evaluate(similarity="balanced", split="kfold", folds=3)
    assert_row_matches(result, "model", {"users_tested": 90, "users_cold": 90})


@pytest.mark.slow
@pytest.mark.parametrize("replay", ["all", "visit"])
def test_replay_extends_history_without_retraining(open_recommender, replay):
    one_event_per_pair = list({get_pair(event): event for event in EVENTS}.values())
    train, test = split_by_time(one_event_per_pair)
    cases = []
    for event in test:
        earlier_events = [other for other in test if other.user == event.user and other.time < event.time]
        if event.rating >= 3 and (earlier_events or replay == "all"):
            oracle = Oracle(train, earlier_events, history_decay=0.5)
            cases.append((get_top_items(oracle, event.user, 5), {event.item}))
    result = open_recommender(train + test).evaluate(5, cutoff=CUTOFF, replay=replay, history_decay=0.5)
    assert_row_matches(result, "model", average_metrics(cases, 5))


@pytest.mark.slow
def test_repeats_option_counts_seen_items_as_hits(open_recommender):
    events = generate_events(3, 500, rated=0)
    rec = open_recommender(events)
    catalog = load_random_catalog(rec, 0, 24)
    rules = {"repeats": 2, "where": "price > 2"}

    train, test = split_by_time(events)
    oracle = Oracle(train)
    cases = []
    unseen_hit_counts = []
    for user, relevant_items in get_ground_truth(oracle, test, repeats=True).items():
        items = [row[0] for row in select_greedily(oracle.candidates(user), oracle.repeats(user), catalog, 5, **rules)]
        cases.append((items, relevant_items))
        unseen_items = set(items) - oracle.histories[user].keys()
        unseen_hit_counts.append(len(relevant_items & unseen_items))

    result = rec.evaluate(5, similarity="balanced", cutoff=CUTOFF, **rules)
    assert_row_matches(result, "model", average_metrics(cases, 5) | {"new_precision": fmean(unseen_hit_counts) / 5})
    assert "repeat" in result["name"].tolist()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "threshold"), [({"min_rating": 5}, 3), ({"relevant_rating": 4, "value": "rating"}, 4)]
)
def test_relevance_threshold_depends_only_on_relevant_rating(open_recommender, options, threshold):
    train, test = split_by_time(EVENTS)
    model_options = {name: value for name, value in options.items() if name != "relevant_rating"}
    oracle = Oracle(train, **model_options)
    result = open_recommender(EVENTS).evaluate(similarity="balanced", cutoff=CUTOFF, **options)
    assert_row_matches(result, "model", compute_oracle_metrics(oracle, get_ground_truth(oracle, test, threshold), 10))


@pytest.mark.slow
def test_relevance_threshold_above_all_training_ratings(open_recommender):
    rec = open_recommender(parse_ratings("u1,A,4 u1,B,5 u2,A,4 u2,B,4 u2,C,4"))
    result = rec.evaluate(split="last", relevant_rating=5)
    assert dict(get_rows(result, "name ndcg")) == {"model": 1, "popular": 0, "random": 1}


@pytest.mark.slow
def test_rating_scale_sets_default_relevance_threshold(open_recommender):
    events = [event._replace(rating=event.rating * 2) if event.time >= CUTOFF else event for event in EVENTS]
    train, test = split_by_time(events)
    oracle = Oracle(train, scale=(0, 10, 1))
    result = open_recommender(events).evaluate(similarity="balanced", cutoff=CUTOFF, rating_scale="0..10")
    assert_row_matches(result, "model", compute_oracle_metrics(oracle, get_ground_truth(oracle, test, 5), 10))


@pytest.mark.slow
def test_compared_models_share_split(open_recommender):
    train, test = split_by_time(EVENTS)
    result = open_recommender(EVENTS).evaluate(cutoff=CUTOFF, similarity=["jaccard", "msd"], k=[2, 9])
    for similarity in ("jaccard", "msd"):
        for k in (2, 9):
            oracle = Oracle(train, similarity=similarity, k=k)
            expected = compute_oracle_metrics(oracle, get_ground_truth(oracle, test), 10)
            assert_row_matches(result, f"{similarity} k={k}", expected)


@pytest.mark.slow
def test_samples_are_seeded_and_runs_are_stored(open_recommender):
    rec = open_recommender(EVENTS)
    options = {"similarity": "balanced", "split": "random", "sample_users": 20, "sample_items": 0.8}
    results = [rec.evaluate(seed=seed, **options) for seed in (1, 1, 2)]
    first, same_seed, other_seed = results
    assert_frame_equal(first[list(PER_USER)], same_seed[list(PER_USER)])
    assert first["ndcg"][0] != pytest.approx(other_seed["ndcg"][0])
    stored_runs = rec.sql("SELECT run, ndcg FROM evaluations WHERE name = 'model' ORDER BY run")
    assert get_rows(stored_runs) == [(run, result["ndcg"][0]) for run, result in enumerate(results, 1)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sample_options", "expected_user_count"),
    [({"sample_users": 7}, 7), ({"sample_users": 0.5}, 20), ({"sample_items": 6}, 6)],
)
def test_sample_size_is_count_or_share(open_recommender, sample_options, expected_user_count):
    rec = open_recommender([Event(index, index) for index in range(40)])
    result = rec.evaluate(similarity="balanced", split="kfold", folds=2, **sample_options)
    assert result["users_tested"][0] == expected_user_count


@pytest.mark.slow
def test_sample_share_has_no_floating_point_error(open_recommender):
    rec = open_recommender([Event(index, index) for index in range(100)])
    result = rec.evaluate(similarity="balanced", split="kfold", folds=2, sample_users=0.07)
    assert result["users_tested"][0] == 7  # In floating point, ceil(0.07 * 100) is 8.


@pytest.mark.slow
def test_evaluate_preserves_model_and_user_objects(open_recommender, tmp_path):
    rec = open_recommender(EVENTS, tmp_path / "shop.duckdb")
    rec.sql(
        """
        CREATE TYPE shelf AS ENUM ('top', 'low');
        CREATE SEQUENCE maker_ids;
        CREATE TABLE makers (id INT PRIMARY KEY DEFAULT nextval('maker_ids'), location shelf);
        CREATE TABLE stock (item_id VARCHAR, maker INT REFERENCES makers (id));
        CREATE INDEX stock_items ON stock (item_id);
        CREATE INDEX rating_users ON ratings (user_id);
        INSERT INTO makers (location) VALUES ('top');
        INSERT INTO stock SELECT range, 1 FROM range(3, 40);
        CREATE SCHEMA inventory;
        CREATE VIEW inventory.in_stock AS SELECT item_id FROM stock;
        CREATE VIEW stock_makers AS FROM stock, makers;
        CREATE MACRO share(numerator, denominator) AS numerator / denominator;
        CREATE MACRO custom_similarity() AS TABLE
        SELECT item_id, neighbor_id, share(count(*), item_users) AS similarity, count(*) AS support
        FROM co_ratings GROUP BY item_id, neighbor_id, item_users;
        """,
        write=True,
    )
    rec.build(similarity="cosine", k=3, half_life=timedelta(days=2))
    lists_before = rec.recommend_all()
    info_before = rec.info()

    custom_result = rec.evaluate(cutoff=CUTOFF, similarity="custom", where="item_id IN (FROM inventory.in_stock)")
    built_in_result = rec.evaluate(cutoff=CUTOFF, similarity="conditional", exclude=[0, 1, 2])

    assert_frame_equal(custom_result[list(PER_USER)], built_in_result[list(PER_USER)])
    assert_frame_equal(rec.recommend_all(), lists_before)
    assert_frame_equal(rec.info(), info_before)
    assert get_rows(rec.sql("SELECT count(*) FROM stock")) == [(37,)]


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("evaluate", {}),
        ("evaluate", {"sample_users": 0.9}),
        ("evaluate", {"split": "last"}),
        ("tune", {"horizon": "2d"}),
    ],
)
def test_large_training_set_keeps_load_order(monkeypatch, method, options):
    def assert_load_order(scratch_db, *_args, **_kwargs):
        assert scratch_db.fetch_value("SELECT count(*) FROM clicks") > 300_000
        assert not scratch_db.has_rows("FROM clicks QUALIFY weight < lag(weight) OVER (ORDER BY rowid)")
        raise InterruptedError  # The remaining steps are slow, and do not change the order.

    monkeypatch.setattr(backtest, "store_holdout", assert_load_order)
    monkeypatch.setattr(tuner, "MAX_EVENTS", 490_000)  # With this limit, `tune` samples the users.
    # The weight of each click is its position in the load order.
    clicks_query = """
        SELECT hash(n) % 5000 AS user_id, hash(n, 1) % 900 AS item_id, n AS weight,
            DATE '2024-01-01' + (hash(n, 2) % 50)::INT AS clicked_at
        FROM range(1, 500_000) AS numbers (n)
    """
    with Recommender(threads=4) as rec:
        rec.load_clicks(rec.sql(clicks_query))
        with pytest.raises(InterruptedError):
            getattr(rec, method)(**options)

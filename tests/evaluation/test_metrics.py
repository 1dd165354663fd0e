"""Metrics, expected values and confidence intervals, compared with plain Python and SciPy."""

from itertools import permutations

import pytest
from scipy import stats

from tests.helpers.events import events_to_frame, generate_events, get_rows, parse_clicks
from tests.reference.metrics import PER_USER, average_metrics, compute_cases, compute_user_metrics, get_ground_truth
from tests.reference.oracle import Oracle


def create_ranked_table(rec, table, items_by_user):
    events = parse_clicks(**items_by_user)
    values = ", ".join(str((event.user, event.item, rank)) for rank, event in enumerate(events))
    rec.sql(f"CREATE TABLE {table} AS FROM (VALUES {values}) AS input_rows (user_id, item_id, rank)", write=True)


def compute_user_ndcgs(oracle, ground_truth, list_length):
    cases = compute_cases(oracle, ground_truth, list_length)
    return [compute_user_metrics(items, relevant_items, list_length)["ndcg"] for items, relevant_items in cases]


@pytest.mark.parametrize(
    ("lists", "ground_truth", "list_length", "expected"),
    [
        ({"u1": "A V W X Y"}, {"u1": "A"}, 5, (0.2, 1, 1)),
        ({"u1": "A"}, {"u1": "A"}, 5, (0.2, 1, 1)),
        ({"u1": "A"}, {"u1": "A", "u2": "B"}, 1, (0.5, 0.5, 0.5)),
        ({"u1": "A A B"}, {"u1": "A B B"}, 2, (1, 1, 1)),
    ],
)
def test_ranking_metrics_denominators(open_recommender, lists, ground_truth, list_length, expected):
    rec = open_recommender()
    create_ranked_table(rec, "lists", lists)
    create_ranked_table(rec, "truth", ground_truth)
    metrics = rec.sql(f"FROM ranking_metrics('lists', 'truth', n := {list_length})")
    assert get_rows(metrics, "precision recall ndcg") == [expected]


def test_rating_metrics_ignore_null_predictions(open_recommender):
    metrics = open_recommender().sql("""
        WITH predicted_ratings (rating, prediction) AS (VALUES (4, 3), (2, 5), (1, NULL))
        FROM rating_metrics('predicted_ratings')
    """)
    assert get_rows(metrics) == [(5**0.5, 2, 2)]


@pytest.mark.slow
def test_random_baseline_equals_mean_over_all_permutations(open_recommender):
    train = parse_clicks(u1="A B", u2="A B C D E F G", u3="C D E F G", u4="H")
    ground_truth = {"u1": "C D H new", "u3": "A", "u2": "H", "cold": "A B"}
    result = open_recommender(train).evaluate(3, test=events_to_frame(parse_clicks(**ground_truth))).set_index("name")
    user_means = []
    for user, relevant_items in ground_truth.items():
        unseen_items = set("ABCDEFGH") - {event.item for event in train if event.user == user}
        possible_lists = permutations(unseen_items, min(3, len(unseen_items)))
        user_means.append(average_metrics([(items, relevant_items.split()) for items in possible_lists], 3))
    for metric in PER_USER:
        assert result.loc["random", metric] == pytest.approx(sum(means[metric] for means in user_means) / 4)


@pytest.mark.slow
@pytest.mark.parametrize("user_count", [2, 3, 5, 30])
def test_gain_interval_matches_paired_t_test(open_recommender, user_count):
    train = generate_events(1, timed=False)
    train_pairs = {(event.user, event.item) for event in train}
    test = generate_events(2, 12 * user_count, user_count, ratings=[5])
    test = [event for event in test if (event.user, event.item) not in train_pairs]
    result = open_recommender(train).evaluate(5, similarity="balanced", test=events_to_frame(test))
    model_row = result.set_index("name").loc["model"]

    ground_truth = get_ground_truth(Oracle(train), test)
    model_ndcgs = compute_user_ndcgs(Oracle(train, similarity="balanced"), ground_truth, 5)
    popular_ndcgs = compute_user_ndcgs(Oracle(train, similarity="none"), ground_truth, 5)
    low, high = stats.ttest_rel(model_ndcgs, popular_ndcgs).confidence_interval()
    expected_margin = stats.sem(model_ndcgs) * stats.t.ppf(0.975, len(model_ndcgs) - 1)
    if low > 0:
        expected_outcome = "beats"
    elif high < 0:
        expected_outcome = "loses to"
    else:
        expected_outcome = "cannot be told apart"

    assert model_row["best_baseline"] == "popular"
    assert (model_row["gain_low"] + model_row["gain_high"]) / 2 == pytest.approx((low + high) / 2)
    assert model_row["gain_high"] - model_row["gain_low"] == pytest.approx(high - low, rel=0.001)
    assert model_row["margin"] == pytest.approx(expected_margin, rel=0.001)
    assert expected_outcome in model_row["verdict"]

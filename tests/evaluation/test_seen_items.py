"""A held-out pair that is also in the training set is a hit only if the built model could list it."""

import pandas as pd
import pytest

from tests.helpers.events import DAY, START, parse_clicks
from tests.reference.oracle import Event

pytestmark = pytest.mark.slow


def get_model_metric(result, metric):
    return result.set_index("name").loc["model", metric]


def generate_revisit_events():
    """Each of ten users clicks A, B and A again, on a separate day."""
    return [
        Event(user, item, None, START + user * DAY + step * DAY / 99)
        for user in range(10)
        for step, item in enumerate("ABA")
    ]


@pytest.mark.parametrize(
    ("logged_at", "test_columns", "expected_recall"),
    [
        (None, {"event": "buy"}, 0),
        (START, {"event": "view", "timestamp": START + DAY}, 0),
        (START, {"event": "view", "timestamp": START}, 1),  # The database contains the test event itself.
        (None, {}, 1),
    ],
)
def test_test_file_removes_only_matching_training_events(
    open_recommender, caplog, logged_at, test_columns, expected_recall
):
    rec = open_recommender([Event(user, item, None, logged_at, "view") for user in (1, 2) for item in "AB"])
    test = pd.DataFrame([{"user_id": 1, "item_id": "B", **test_columns}])
    assert get_model_metric(rec.evaluate(1, test=test), "recall") == expected_recall
    assert ("count as misses" in caplog.text) == (expected_recall == 0)


@pytest.mark.parametrize(
    "events", [generate_revisit_events(), parse_clicks(**{f"u{user}": "A B A" for user in range(10)})]
)
def test_last_split_holds_out_revisit(open_recommender, events):
    result = open_recommender(events).evaluate(2, split="last", repeats=2)
    assert get_model_metric(result, "hit_rate") == 1
    assert get_model_metric(result, "new_precision") == 0


def test_replay_tests_each_revisit(open_recommender):
    rec = open_recommender(generate_revisit_events())
    result = rec.evaluate(2, cutoff=START + 8 * DAY, replay="visit", repeats=2)
    assert get_model_metric(result, "hit_rate") == 1
    # B is unseen, and the second A is a repeat.
    assert get_model_metric(result, "new_precision") == get_model_metric(result, "precision") / 2


def test_random_split_holds_out_revisit(open_recommender):
    rec = open_recommender(parse_clicks(**{f"u{user}": f"item{user} " * 12 for user in range(10)}))
    assert get_model_metric(rec.evaluate(1, split="random", repeats=1), "hit_rate") == 1

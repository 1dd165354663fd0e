"""The split macros lose no event, and put a pair in both sets only if it has repeated events."""

from collections import Counter

import pytest

from tests.helpers.events import generate_events, get_rows, parse_clicks

EVENTS = generate_events(1, 600, users=60, rated=0.5)


def count_pairs(events):
    return Counter((event.user, event.item) for event in events)


def run_split(rec, macro_call, id_type="INT"):
    """Return the event counts by pair of the training set and of the holdout set."""
    result = rec.sql(f"""
        WITH input_events AS (FROM cf_work.events()),
            input_test_events AS (FROM input_events WHERE user_id::VARCHAR < '2' AND rating > 3)
        SELECT user_id::{id_type}, item_id::{id_type}, is_test FROM cf_work.{macro_call}
    """)
    rows = get_rows(result)
    train = Counter((user, item) for user, item, is_test in rows if not is_test)
    test = Counter((user, item) for user, item, is_test in rows if is_test)
    return train, test


@pytest.mark.parametrize("macro_call", ["split_random('input_events', 0, 0.8, 1)", "split_last('input_events')"])
def test_split_partitions_pairs(open_recommender, macro_call):
    train, test = run_split(open_recommender(EVENTS), macro_call)
    assert train + test == count_pairs(EVENTS)
    assert not train.keys() & test.keys()
    assert 0.1 < test.total() / len(EVENTS) < 0.3


@pytest.mark.parametrize("allow_repeats", [False, True])
def test_split_given_trains_on_earlier_events_and_other_types(open_recommender, allow_repeats):
    macro_call = f"split_given('input_events', 'input_test_events', {allow_repeats})"
    train, test = run_split(open_recommender(EVENTS), macro_call)
    test_events = [event for event in EVENTS if str(event.user) < "2" and (event.rating or 0) > 3]

    def is_before_test_events(event):
        same_pair_events = [other for other in test_events if (other.user, other.item) == (event.user, event.item)]
        return all(event.time < other.time for other in same_pair_events)

    assert train == count_pairs(event for event in EVENTS if not event.rating or is_before_test_events(event))
    assert train.keys() & test.keys()


def test_split_random_depends_on_seed_and_not_row_order(open_recommender):
    def split_in_half(events, seed):
        return run_split(open_recommender(events), f"split_random('input_events', {seed}, 0.5, 1)")

    train, test = split_in_half(EVENTS, seed=1)
    assert split_in_half(EVENTS[::-1], seed=1) == (train, test)
    _, other_seed_test = split_in_half(EVENTS, seed=2)
    assert 0.4 < (test & other_seed_test).total() / test.total() < 0.6


def test_split_last_holds_out_all_events_of_last_distinct_item(open_recommender):
    rec = open_recommender(parse_clicks(u1="A B B A", u2="A"))
    train, test = run_split(rec, "split_last('input_events')", "VARCHAR")
    assert train == {("u1", "A"): 2, ("u2", "A"): 1}
    assert test == {("u1", "B"): 2}


@pytest.mark.parametrize(
    "macro_call", ["split_random('input_events', 0, 0.8, 1, true)", "split_last('input_events', true)"]
)
def test_split_with_repeats_puts_pair_in_both_sets(open_recommender, macro_call):
    train, test = run_split(open_recommender(EVENTS), macro_call)
    assert train + test == count_pairs(EVENTS)
    assert train.keys() & test.keys()


@pytest.mark.slow
def test_user_with_one_item_is_counted_as_skipped(open_recommender):
    result = open_recommender(parse_clicks(u1="A B C", u2="A")).evaluate(split="last")
    assert get_rows(result, "users_tested users_cold users_skipped")[0] == (1, 0, 1)


def test_split_earlier_visit_holds_out_end_of_previous_session(open_recommender):
    rec = open_recommender()
    rec.sql(
        """
        INSERT INTO clicks (user_id, item_id, clicked_at)
        SELECT user_id, item_id, TIMESTAMP '2024-01-01' + to_minutes(minute)
        FROM (VALUES ('u1', 'A', 0), ('u1', 'B', 5), ('u1', 'C', 100), ('u1', 'D', 105), ('u2', 'A', 0), ('u2', 'B', 9))
            AS input_rows (user_id, item_id, minute)
        """,
        write=True,
    )
    result = rec.sql("""
        WITH input_events AS (FROM cf_work.events())
        SELECT user_id || item_id, is_test FROM cf_work.split_previous_session('input_events') ORDER BY ALL
    """)
    assert result.values.tolist() == [["u1A", False], ["u1B", True], ["u2A", False], ["u2B", False]]

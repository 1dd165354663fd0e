"""No holdout of the fit reaches the data that predicts it.

In a log of pure noise, any ndcg clearly above the baseline's is a leak. Each test also plants one, which must show.
"""

import random
from datetime import timedelta

import pytest

from itemcf_db.training.fit import folds, validation
from tests.helpers.events import START
from tests.reference.oracle import Event

pytestmark = pytest.mark.slow

MAX_NOISE_NDCG = 0.04


def generate_noise_sessions():
    generator = random.Random(0)
    events = []
    for start_minute in sorted(generator.sample(range(60 * 1440), 2500)):
        user = generator.randrange(1200)
        for step, item in enumerate(generator.sample(range(2000), 3)):
            events.append(Event(user, item, None, START + timedelta(minutes=start_minute + step)))
    return events


def leak_holdout_into_tables(monkeypatch):
    """Add each fold's holdout to its train pairs, once the cases and their ground truth are stored."""
    store_folds = validation.ValidationRun.store_folds

    def store_with_leak(self):
        tables = store_folds(self)
        self.folds = [fold._replace(shared_train_query=None) for fold in self.folds]
        for table in tables.train_pairs:
            self.db.execute(
                t"DELETE FROM {table}; INSERT INTO {table} {folds._format_all_pairs(self.model, self._sample)}"
            )
        return tables

    monkeypatch.setattr(validation.ValidationRun, "store_folds", store_with_leak)


@pytest.mark.parametrize(
    ("fit_for", "get_ndcg"),
    [
        ("returns", lambda fit: fit.fitted),
        ("returns", lambda fit: fit.session.fitted),
        ("last", lambda fit: fit.fitted),
    ],
    ids=["returning", "session", "last"],
)
def test_holdout_does_not_reach_neighbor_tables(open_recommender, monkeypatch, fit_for, get_ndcg):
    rec = open_recommender(generate_noise_sessions())
    assert get_ndcg(rec.build(fit_for=fit_for).fit) < MAX_NOISE_NDCG
    leak_holdout_into_tables(monkeypatch)
    assert get_ndcg(rec.build().fit) > 3 * MAX_NOISE_NDCG


def test_rest_of_session_does_not_reach_its_history(open_recommender, monkeypatch):
    """A leaked event would be in the history, and so would count as a repeat."""
    repeat_shares = []
    find_met_requirements = validation.ValidationRun.find_met_requirements

    def find_and_record(self, tables, repeat_share):
        query = t"SELECT avg(is_repeat::INTEGER) FROM {tables.case_ground_truth} WHERE user_key % 3 = 1"
        repeat_shares.append(self.db.fetch_value(query))
        return find_met_requirements(self, tables, repeat_share)

    monkeypatch.setattr(validation.ValidationRun, "find_met_requirements", find_and_record)
    rec = open_recommender(generate_noise_sessions())
    rec.build()
    create_table = validation.ValidationRun._create_table

    def create_with_leak(self, name, query):
        if name == "fit_session_pairs":
            query = t"""
                WITH leaked AS (SELECT * REPLACE (true AS is_known) FROM cf_fit_session_events)
                FROM cf_model.session_pairs('leaked')
            """
        return create_table(self, name, query)

    monkeypatch.setattr(validation.ValidationRun, "_create_table", create_with_leak)
    rec.build()
    assert repeat_shares[0] < 0.02
    assert repeat_shares[1] == 1


def test_holdout_does_not_reach_item_signals_of_new_users(open_recommender, monkeypatch):
    """All new users choose an item that exists only after the last cutoff, so only a leak can rank it first."""
    events = generate_noise_sessions()
    rec = open_recommender(events + [Event(5000 + index, 9999, None, events[-1].time) for index in range(900)])
    assert rec.build().fit.new_user.fitted < MAX_NOISE_NDCG
    assert rec.recommend().item_id[0] == 9999
    append_fold_rows = validation.ValidationRun._append_fold_rows

    def append_with_leak(self, name, fold_index, query):
        if name == "fit_histogram":
            query = t"{query} UNION ALL SELECT max(item_key), 0, 0, 0, 900, 900 FROM cf_model.item_keys"
        append_fold_rows(self, name, fold_index, query)

    monkeypatch.setattr(validation.ValidationRun, "_append_fold_rows", append_with_leak)
    assert rec.build().fit.new_user.fitted > 3 * MAX_NOISE_NDCG

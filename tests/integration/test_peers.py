"""The same data through other libraries. Run with `pytest -m peers`; a missing library is a failure."""

import json
import os
import random
import subprocess
import sys
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from tests.helpers.events import events_to_frame, fetch_neighbors, generate_events, get_rows

# Each test imports its library itself, because a plain `pytest` collects this module before deselecting it.
pytestmark = pytest.mark.peers

USERS, ITEMS = 60, 40
EVENTS = list({event[:2]: event for event in generate_events(2, 900, USERS, ITEMS, timed=False)}.values())
RATINGS = sparse.csr_matrix(([float(e.rating) for e in EVENTS], ([e.user for e in EVENTS], [e.item for e in EVENTS])))


def fetch_similarity_matrix(rec, by="item"):
    matrix = np.zeros((ITEMS, ITEMS) if by == "item" else (USERS, USERS))
    for query, neighbor, _, similarity, _ in fetch_neighbors(rec, by):
        matrix[query, neighbor] = similarity
    return matrix


def approx_similarities(matrix):
    np.fill_diagonal(matrix, 0)
    return pytest.approx(np.maximum(matrix, 0), rel=1e-5, abs=1e-7)


@pytest.mark.parametrize("by", ["item", "user"])
@pytest.mark.parametrize(
    ("name", "scoring", "algorithm"),
    [("msd", "mean", "KNNBasic"), ("msd", "centered", "KNNWithMeans"), ("pearson_baseline", "baseline", "KNNBaseline")],
)
def test_predictions_match_surprise(open_recommender, by, name, scoring, algorithm):
    surprise = import_module("surprise")
    training = surprise.Dataset.load_from_df(events_to_frame(EVENTS), surprise.Reader()).build_full_trainset()
    peer = getattr(surprise, algorithm)(k=5, sim_options={"name": name, "user_based": by == "user"}, verbose=False)
    peer.fit(training)
    inner = [*map(training.to_inner_iid, range(ITEMS))] if by == "item" else [*map(training.to_inner_uid, range(USERS))]
    similarities, rec = peer.sim[np.ix_(inner, inner)], open_recommender(EVENTS)
    rec.build(similarity=name, by=by)
    assert fetch_similarity_matrix(rec, by) == approx_similarities(similarities)

    def is_unambiguous(user, item):
        """The libraries differ on a tie at rank 5, and on a pair without any neighbor."""
        query, rated = (item, RATINGS[user].indices) if by == "item" else (user, RATINGS[:, item].nonzero()[0])
        nearest = np.sort(np.r_[np.maximum(similarities[query, rated], 0), [0] * 6])[::-1]
        return not RATINGS[user, item] and nearest[0] > 0 and (nearest[5] == 0 or nearest[4] - nearest[5] > 1e-6)

    pairs = [(user, item) for user in range(0, USERS, 3) for item in range(ITEMS) if is_unambiguous(user, item)]
    assert len(pairs) > 200
    rec.build(similarity=name, by=by, scoring=scoring, neighborhood="rated", k=5)
    actual = rec.predict(pairs=pd.DataFrame(pairs, columns=["user_id", "item_id"]))
    assert actual["prediction"].tolist() == pytest.approx([peer.predict(*pair).est for pair in pairs], abs=1e-5)


@pytest.mark.filterwarnings("ignore:Method expects CSR")
@pytest.mark.parametrize(("name", "model"), [("cosine", "Cosine"), ("tfidf", "TFIDF"), ("bm25", "BM25")])
def test_similarities_match_implicit(open_recommender, name, model):
    peer = getattr(import_module("implicit.nearest_neighbours"), f"{model}Recommender")(K=ITEMS, num_threads=1)
    peer.fit(RATINGS, show_progress=False)
    rec = open_recommender(EVENTS)
    rec.build(similarity=name, value="rating")
    assert fetch_similarity_matrix(rec) == approx_similarities(peer.similarity.toarray())


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("jaccard", {}),
        ("tversky", {"alpha": 0.9, "beta": 0.2}),
        ("asymmetric_cosine", {"alpha": 0.2}),
        ("rp3beta", {"alpha": 0.8, "beta": 0.3}),
    ],
)
def test_similarities_match_similaripy(open_recommender, name, params):
    measure = getattr(import_module("similaripy"), name)
    peer = measure(RATINGS.sign().T.tocsr(), k=ITEMS, verbose=False, num_threads=1, **params)
    rec = open_recommender(EVENTS)
    rec.build(similarity=name, params=params, min_rating="none")
    assert fetch_similarity_matrix(rec) == approx_similarities(peer.toarray())


RANX = """
import json, sys, ranx
lists, truth, names = json.load(sys.stdin)
run = ranx.Run({user: {item: 100.0 - rank for rank, item in enumerate(items)} for user, items in lists.items()})
qrels = ranx.Qrels({user: dict.fromkeys(items, 1) for user, items in truth.items()})
print(json.dumps([float(ranx.evaluate(qrels, run, name + "@5", make_comparable=True)) for name in names]))
"""


def test_metrics_match_ranx(open_recommender, tmp_path):
    rng, items = random.Random(0), [f"i{number}" for number in range(15)]
    lists = {f"u{user}": rng.sample(items, rng.randint(1, 8)) for user in range(40)}
    truth = {f"u{user}": rng.sample(items, rng.randint(1, 8)) for user in range(5, 45)}
    names = ["precision", "recall", "f1", "hit_rate", "mrr", "map", "ndcg"]
    # ranx would compile for a minute, and only a new process can turn that off.
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1", "IR_DATASETS_HOME": str(tmp_path)}
    input_json = json.dumps([lists, truth, names])
    peer = subprocess.check_output([sys.executable, "-c", RANX], input=input_json, text=True, env=environment)
    rec = open_recommender()
    for table, source in (("lists", lists), ("truth", truth)):
        values = ", ".join(str((user, item, rank)) for user in source for rank, item in enumerate(source[user]))
        rec.sql(f"CREATE TABLE {table} AS FROM (VALUES {values}) AS ranked (user_id, item_id, rank)", write=True)
    actual = get_rows(rec.sql("FROM ranking_metrics('lists', 'truth', n := 5)"), " ".join(names))[0]
    assert actual == pytest.approx(json.loads(peer), rel=1e-9)

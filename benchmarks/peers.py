"""Optimized pipelines of the peer libraries, from a DataFrame of raw ids to every user's top 10.

As a script, it reads a CSV file and writes a Parquet file: python peers.py PEER IN.csv OUT.parquet

Each peer counts an item among its own neighbors, so it is given k + 1.
"""

import os
import sys
import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

# A process imports only the peer that it measures.
lazy import similaripy
lazy from implicit import nearest_neighbours
lazy from sparse_dot_topn import sp_matmul_topn

LIST_LENGTH = 10
THREAD_COUNT = os.cpu_count()
PEERS_BY_MEASURE = {
    "cosine": ("similaripy", "implicit", "sparse_dot_topn"),
    "jaccard": ("similaripy",),
    "tversky": ("similaripy",),
    "asymmetric_cosine": ("similaripy",),
    "rp3beta": ("similaripy",),
    "tfidf": ("implicit",),
    "bm25": ("implicit",),
}
# itemcf-db and similaripy use the same parameter names.
MEASURE_PARAMS = {
    "tversky": {"alpha": 1.0, "beta": 0.5},
    "asymmetric_cosine": {"alpha": 0.3},
    "rp3beta": {"alpha": 1.0, "beta": 0.5},
}


class Interactions(NamedTuple):
    matrix: sparse.csr_matrix  # Binary, with one row per user and one column per item.
    user_ids: pd.Index
    item_ids: pd.Index


class TopItems(NamedTuple):
    """Two arrays with one row per user and LIST_LENGTH columns, best first. The score of padding is at most 0."""

    item_indices: np.ndarray
    scores: np.ndarray


def encode_interactions(frame: pd.DataFrame) -> Interactions:
    user_indices, user_ids = pd.factorize(frame["user_id"])
    item_indices, item_ids = pd.factorize(frame["item_id"])
    matrix = sparse.csr_matrix((np.ones(len(frame), np.float32), (user_indices, item_indices)))
    matrix.data[:] = 1  # The constructor has summed duplicate pairs.
    return Interactions(matrix, user_ids, item_ids)


def fit_implicit_model(matrix: sparse.csr_matrix, measure: str, k: int) -> Any:
    model_classes = {
        "cosine": nearest_neighbours.CosineRecommender,
        "tfidf": nearest_neighbours.TFIDFRecommender,
        "bm25": nearest_neighbours.BM25Recommender,
    }
    model = model_classes[measure](K=k + 1)
    with warnings.catch_warnings(action="ignore"):
        model.fit(matrix, show_progress=False)
    return model


def _convert_to_top_items(score_matrix: sparse.csr_matrix) -> TopItems:
    """`score_matrix` has at most LIST_LENGTH entries per row."""
    is_filled = np.arange(LIST_LENGTH) < np.diff(score_matrix.indptr)[:, None]
    item_indices = np.zeros(is_filled.shape, np.int32)
    item_indices[is_filled] = score_matrix.indices
    scores = np.zeros(is_filled.shape, np.float32)
    scores[is_filled] = score_matrix.data
    order = np.argsort(-scores, axis=1)
    return TopItems(np.take_along_axis(item_indices, order, 1), np.take_along_axis(scores, order, 1))


def _rank_with_similaripy(matrix: sparse.csr_matrix, measure: str, k: int) -> TopItems:
    output_options = {"verbose": False, "format_output": "csr"}
    neighbors = getattr(similaripy, measure)(matrix.T, k=k + 1, **MEASURE_PARAMS.get(measure, {}), **output_options)
    scores = similaripy.dot_product(matrix, neighbors, k=LIST_LENGTH, filter_cols=matrix, **output_options)
    return _convert_to_top_items(scores)


def _rank_with_implicit(matrix: sparse.csr_matrix, measure: str, k: int) -> TopItems:
    model = fit_implicit_model(matrix, measure, k)
    return TopItems(*model.recommend(np.arange(matrix.shape[0]), matrix, N=LIST_LENGTH))


def _rank_with_sparse_dot_topn(matrix: sparse.csr_matrix, _measure: str, k: int) -> TopItems:
    """This peer supports only the cosine."""
    normalized = matrix.copy()
    normalized.data /= np.sqrt(np.bincount(matrix.indices).astype(np.float32))[matrix.indices]
    neighbors = sp_matmul_topn(normalized.T.tocsr(), normalized, top_n=k + 1, n_threads=THREAD_COUNT)
    # The library cannot exclude seen items, but a large negative self-similarity puts them below the threshold.
    neighbors = neighbors - sparse.identity(neighbors.shape[0], np.float32, "csr") * np.float32(1e6)
    scores = sp_matmul_topn(matrix, neighbors, top_n=LIST_LENGTH, threshold=1e-9, n_threads=THREAD_COUNT)
    return _convert_to_top_items(scores)


_RANKERS = {
    "similaripy": _rank_with_similaripy,
    "implicit": _rank_with_implicit,
    "sparse_dot_topn": _rank_with_sparse_dot_topn,
}


def recommend_all(peer: str, frame: pd.DataFrame, measure: str = "cosine", k: int = 100) -> pd.DataFrame:
    interactions = encode_interactions(frame)
    top_items = _RANKERS[peer](interactions.matrix, measure, k)
    user_indices, positions = np.nonzero(top_items.scores > 0)
    return pd.DataFrame(
        {
            "user_id": interactions.user_ids.take(user_indices),
            "rank": positions + 1,
            "item_id": interactions.item_ids.take(top_items.item_indices[user_indices, positions]),
            "score": top_items.scores[user_indices, positions],
        }
    )


if __name__ == "__main__":
    peer_name, input_path, output_path = sys.argv[1:]
    recommend_all(peer_name, pd.read_csv(input_path, engine="pyarrow")).to_parquet(output_path)

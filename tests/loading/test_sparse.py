"""A SciPy sparse matrix of users by items."""

import numpy as np
import pytest
from scipy import sparse

from itemcf_db.errors import InputError

DENSE = np.array([[0, 2, 0], [0, 0, 0], [1, 0, 5]])


@pytest.mark.parametrize(
    "matrix_class", ["csr_matrix", "csc_array", "coo_array", "lil_matrix", "dok_array", "dia_array"]
)
@pytest.mark.parametrize(("kind", "value"), [("ratings", "rating"), ("clicks", "weight")])
def test_each_stored_entry_is_an_event(store, matrix_class, kind, value):
    store.load(kind, getattr(sparse, matrix_class)(DENSE))
    assert store.fetch_rows(kind, f"user_id, item_id, {value}") == [("0", "1", 2), ("2", "0", 1), ("2", "2", 5)]


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float32])
def test_numeric_dtypes_load_as_weights(store, dtype):
    store.load("clicks", sparse.csr_array(DENSE.astype(dtype)))
    assert store.fetch_column("clicks", "weight") == DENSE.astype(dtype)[DENSE > 0].tolist()


def test_duplicate_entries_and_stored_zero(store):
    matrix = sparse.csr_array(([1.0, 2, 0], [1, 1, 0], [0, 2, 3]))
    store.load("ratings", matrix)
    store.load("clicks", matrix)
    assert store.fetch_rows("ratings") == [("0", "1", 2), ("1", "0", 0)]
    assert store.fetch_rows("clicks", "user_id, item_id, weight") == [("0", "1", 3)]
    assert matrix.data.tolist() == [1, 2, 0]
    assert store.load("clicks", matrix).repeated == 1


@pytest.mark.parametrize("ratings", [[4, 3, 5], [5, 3, 4]])
def test_last_duplicate_rating_wins(store, ratings):
    store.load("ratings", sparse.coo_array((ratings, ([1, 0, 1], [2, 0, 2]))))
    assert store.fetch_rows("ratings") == [("0", "0", 3), ("1", "2", ratings[-1])]


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint8, np.float32])
def test_duplicate_weights_are_summed_without_overflow(store, dtype):
    matrix = sparse.coo_array((np.ones(300, dtype), ([0] * 300, [1] * 300)))
    store.load("clicks", matrix)
    assert store.fetch_rows("clicks", "user_id, item_id, weight") == [("0", "1", 300)]
    assert matrix.nnz == 300


@pytest.mark.parametrize(
    ("kind", "dense", "options", "message"),
    [
        ("items", DENSE, {}, "a row for each user"),
        ("clicks", DENSE[0], {}, "a row for each user"),
        ("clicks", DENSE, {"layout": "matrix"}, "Omit layout"),
        ("clicks", [[np.inf]], {}, "not a finite number"),
        ("ratings", [[np.nan]], {}, "no rating"),
    ],
)
def test_invalid_matrix_error(store, kind, dense, options, message):
    with pytest.raises(InputError, match=message):
        store.load(kind, sparse.coo_array(np.array(dense)), **options)

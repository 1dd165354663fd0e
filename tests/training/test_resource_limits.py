"""`threads` limits BLAS, and `memory_limit` covers the arrays of the fit."""

import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from itemcf_db.database import limits
from itemcf_db.engine.blas import limit_blas_threads
from itemcf_db.errors import LimitError
from itemcf_db.training.fit import candidates, optimizer
from itemcf_db.training.similarity import ease
from tests.helpers.events import generate_events, generate_shop_events, get_list_rows


def get_blas_thread_counts():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


@pytest.fixture
def four_blas_threads():
    with threadpool_limits(4, "blas"):
        yield


@pytest.mark.parametrize(("threads", "expected"), [(1, 1), (3, 3), (8, 4)])
def test_ease_inverts_within_thread_limit(open_recommender, monkeypatch, four_blas_threads, threads, expected):
    thread_counts = []
    create_prototype = ease.ctypes.CFUNCTYPE
    rec = open_recommender(generate_events(1))

    def create_recording_prototype(*types):
        def bind_address(address):
            def call_lapack(*arguments):
                thread_counts.append(get_blas_thread_counts())
                create_prototype(*types)(address)(*arguments)

            return call_lapack

        return bind_address

    monkeypatch.setattr(
        ease, "ctypes", SimpleNamespace(**vars(ease.ctypes) | {"CFUNCTYPE": create_recording_prototype})
    )
    assert rec.build(similarity="ease", threads=threads).neighbors > 0
    assert thread_counts == [{expected}] * 2
    assert get_blas_thread_counts() == {4}


@pytest.mark.slow
def test_optimizer_uses_one_blas_thread(open_recommender, monkeypatch, four_blas_threads):
    thread_counts = set()
    minimize = optimizer.lsq_linear

    def record_and_minimize(*arguments, **options):
        thread_counts.update(get_blas_thread_counts())
        return minimize(*arguments, **options)

    monkeypatch.setattr(optimizer, "lsq_linear", record_and_minimize)
    open_recommender(generate_shop_events(0, 2000)).build(threads=1)
    assert thread_counts == {1}
    assert get_blas_thread_counts() == {4}


def test_concurrent_blas_limits_apply_and_restore_original_count():
    def observe_limit(max_threads):
        with limit_blas_threads(max_threads):
            time.sleep(0.01)
            return get_blas_thread_counts()

    original_counts = get_blas_thread_counts()
    thread_limits = [1, 2] * 4
    with ThreadPoolExecutor(4) as pool:
        observed = list(pool.map(observe_limit, thread_limits))
    assert observed == [{min(count, limit) for count in original_counts} for limit in thread_limits]
    assert get_blas_thread_counts() == original_counts


@pytest.mark.slow
@pytest.mark.parametrize(("memory_limit", "tolerance"), [("300MB", 0), ("80MB", 0.3)])
def test_fit_stays_within_reservation_and_keeps_weights(open_recommender, monkeypatch, memory_limit, tolerance):
    """Under the lower limit, the fit reads a sample of its cases."""
    rec = open_recommender(generate_shop_events(0, 12_000, users=900))
    expected_weights = rec.build().fit.weights
    measurements = []

    @contextmanager
    def measure_reservation(db, reserved_bytes, *arguments):
        with limits.reserve_memory(db, reserved_bytes, *arguments):
            tracemalloc.start()
            try:
                yield
                measurements.append((tracemalloc.get_traced_memory()[1], reserved_bytes))
            finally:
                tracemalloc.stop()

    monkeypatch.setattr(candidates, "reserve_memory", measure_reservation)
    weights = rec.build(memory_limit=memory_limit, threads=1).fit.weights
    assert (weights == expected_weights) == (tolerance == 0)
    assert weights["neighbors"] == pytest.approx(expected_weights["neighbors"], abs=tolerance)
    ((peak_bytes, reserved_bytes),) = measurements
    assert reserved_bytes / 2 < peak_bytes <= reserved_bytes


@pytest.mark.slow
def test_oversized_fit_is_refused_and_keeps_previous_model(open_recommender, monkeypatch):
    rec = open_recommender(generate_shop_events(0, 2000))
    rec.build(similarity="balanced")
    expected = get_list_rows(rec.recommend(3))
    monkeypatch.setattr(candidates, "BYTES_PER_ROW", 100_000)
    with pytest.raises(LimitError, match=r"The fit needs about [\d.]+ [MG]B of memory, and the limit is 150 MB"):
        rec.build(similarity="auto", memory_limit="150MB")
    assert get_list_rows(rec.recommend(3)) == expected

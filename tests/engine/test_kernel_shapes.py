"""The join kernel chooses its algorithm from the shape of the data. Each one must return the SQL engine's rows."""

from unittest.mock import Mock

import pytest
from pandas.testing import assert_frame_equal

from itemcf_db.engine import top_pairs
from itemcf_db.ranking import batching
from tests.helpers.events import ENGINES, approx_rows, fetch_neighbors, generate_events, get_rows, load_random_catalog
from tests.reference.oracle import Oracle

pytestmark = pytest.mark.slow


@pytest.fixture
def jobs(monkeypatch):
    """Records the join jobs, to confirm that the test data triggers the intended algorithm."""
    recorded_jobs = []
    create_join_job = top_pairs.create_join_job

    def record_job(*arguments):
        recorded_jobs.append(create_join_job(*arguments))
        return recorded_jobs[-1]

    monkeypatch.setattr(top_pairs, "create_join_job", record_job)
    return recorded_jobs


def insert_skewed_ratings(recommender, event_count, user_count, item_count, skew):
    item = f"floor({item_count} * pow(hash(range, 'item') % 1000003 / 1000003, {skew}))::INT"
    recommender.sql(
        f"""INSERT INTO ratings (user_id, item_id, rating)
        SELECT hash(range) % {user_count}, {item}, 1 + hash(range + 7) % 5 FROM range({event_count})""",
        write=True,
    )


def build_and_recommend(recommender, options, **run):
    recommender.build(**options, **run)
    return recommender.sql("FROM neighbors ORDER BY item_id, rank"), recommender.recommend_all(5, **run)


def assert_engines_agree(recommender, options, **run):
    compiled_frames = build_and_recommend(recommender, options, engine="compiled", **run)
    sql_frames = build_and_recommend(recommender, options, engine="sql")
    for actual, expected in zip(compiled_frames, sql_frames, strict=True):
        assert len(expected) > 100
        assert_frame_equal(actual, expected, rtol=1e-6, atol=0)


@pytest.mark.parametrize("measure", ["balanced", "cooccurrence", "rate_diff", "pearson", "sequence"])
def test_symmetric_or_band_join_matches_oracle(open_recommender, jobs, measure):
    events = generate_events(5, 2500, users=60, items=40)
    events += [event._replace(user=100 + item // 2, item=100 + item) for item, event in enumerate(events[:12])]
    recommender = open_recommender(events)
    options = {"similarity": measure, "k": 1 if measure == "sequence" else 2, "min_rating": "none"}
    recommender.build(engine="compiled", **options)
    assert [job.is_symmetric for job in jobs] == [measure != "sequence"]
    assert fetch_neighbors(recommender) == approx_rows(Oracle(events, **options).neighbors())


@pytest.mark.parametrize("reach", [1, 20, 70])
def test_band_join_matches_oracle_and_grows_linearly(open_recommender, jobs, reach):
    """The histories have more steps than a lookup table has levels, and a reach of 70 has more offsets."""
    events = generate_events(5, 3000, users=6, items=500, rated=0)
    recommender = open_recommender(events)
    options = {"similarity": "sequence", "params": {"reach": reach, "decay": 0.97}, "k": 3}
    recommender.build(engine="compiled", **options)
    assert jobs[0].layout.join_sizes.sum() <= len(events) * (2 * reach + 1)
    assert fetch_neighbors(recommender) == approx_rows(Oracle(events, **options).neighbors())


def test_symmetric_join_matches_sql_with_several_blocks_and_threads(open_recommender, jobs):
    recommender = open_recommender()
    insert_skewed_ratings(recommender, 30_000, user_count=250, item_count=600, skew=4)
    assert_engines_agree(recommender, {"similarity": "cooccurrence", "k": 5, "min_rating": "none"}, threads=3)
    assert jobs[0].is_symmetric
    assert jobs[0].layout.join_sizes.sum() > 1_000_000


def test_join_matches_sql_with_32_bit_indices(open_recommender, jobs):
    recommender = open_recommender()
    insert_skewed_ratings(recommender, 170_000, user_count=80_000, item_count=110_000, skew=1.5)
    assert_engines_agree(recommender, {"similarity": "cooccurrence", "k": 3, "min_rating": "none"}, threads=2)
    assert not jobs[0].is_symmetric
    assert min(jobs[0].col_count, recommender.info()["users"][0]) > 65_536


def test_memory_limited_batches_match_unbatched_lists(open_recommender, monkeypatch):
    build_batch_scope = Mock(wraps=batching.build_batch_scope)
    monkeypatch.setattr(batching, "build_batch_scope", build_batch_scope)
    recommender = open_recommender()
    insert_skewed_ratings(recommender, 300_000, user_count=60_000, item_count=2_000, skew=2)
    expected_neighbors, expected_lists = build_and_recommend(
        recommender, {"similarity": "cooccurrence", "k": 5}, engine="compiled"
    )
    unlimited_batch_count = build_batch_scope.call_count
    neighbors, lists = build_and_recommend(
        recommender, {"similarity": "cooccurrence", "k": 5}, engine="compiled", memory_limit="80MB", threads=1
    )
    assert build_batch_scope.call_count > 2 * unlimited_batch_count
    assert_frame_equal(neighbors, expected_neighbors, check_exact=True)
    assert_frame_equal(lists, expected_lists, check_exact=True)
    last_user = expected_lists["user_id"].max()
    assert get_rows(recommender.recommend(last_user, n=5), "item_id score") == get_rows(
        expected_lists.tail(5), "item_id score"
    )


@pytest.mark.parametrize("engine", ENGINES)
def test_batched_rules_match_unbatched_lists(open_recommender, engine):
    recommender = open_recommender()
    rules = {"max_per": {"categories": 1}, "category_penalty": 0.2, "repeats": 1}
    insert_skewed_ratings(recommender, 60_000, user_count=20_000, item_count=60, skew=2)
    load_random_catalog(recommender, 0, 60)
    recommender.build(similarity="balanced", k=10)
    batched = recommender.recommend_all(4, engine=engine, memory_limit="110MB", threads=1, **rules)
    assert_frame_equal(batched, recommender.recommend_all(4, engine="compiled", **rules))

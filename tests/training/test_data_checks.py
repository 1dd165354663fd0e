"""Timestamp outliers, codes for "not rated" and negative ratings never give a wrong model silently."""

from datetime import timedelta

import pandas as pd
import pytest

from itemcf_db import ItemCFError
from tests.helpers.events import DAY, START, generate_events, get_rows, insert_events, parse_ratings
from tests.reference.oracle import Event

YEAR = (0, 365, 36_500)  # A range of events: its first day, its last day and its event count.


@pytest.mark.parametrize(
    ("valid_ranges", "outlier_ranges"),
    [
        ([YEAR], []),
        ([YEAR], [(4000, 4000, 1)]),
        ([YEAR], [(4000, 4001, 365)]),
        ([YEAR], [(3650, 4015, 365)]),
        ([YEAR], [(4000, 4100, 15_000)]),
        ([YEAR], [(720, 730, 1000)]),
        ([YEAR], [(4000, 4001, 400), (30_000, 30_000, 400)]),
        ([YEAR], [(375, 400, 10), (4000, 4001, 400)]),
        ([(-19_000, -19_000, 3000), YEAR], [(4000, 4001, 400)]),
        ([(0, 0.1, 5000)], [(3650, 3650, 50)]),
        ([YEAR, (396, 396.2, 20)], []),  # Closed for a month, and open again.
        ([YEAR, (396, 400, 400)], []),
        ([(0, 7, 700), (38, 39, 100)], []),
        ([(0, 30, 3000), (365, 395, 3000), (730, 731, 100)], []),  # Open each December.
        ([(0, 30, 3000), (4000, 4030, 3000)], []),
        ([(0, 4000, 25)], []),
    ],
)
def test_end_of_data_ignores_timestamp_outliers(open_recommender, valid_ranges, outlier_ranges):
    timestamps_query = " UNION ALL ".join(
        f"SELECT TIMESTAMP '{START}' + to_seconds("
        f"round(86400 * ({last_day} - ({last_day - first_day}) * range / {count}))) "
        f"AS happened_at FROM range({count})"
        for first_day, last_day, count in valid_ranges + outlier_ranges
    )
    result = open_recommender().sql(f"WITH timed AS ({timestamps_query}) FROM cf_work.end_of_data('timed')")
    assert result["ends_at"].item() == START + timedelta(days=valid_ranges[-1][1])


@pytest.mark.slow
@pytest.mark.parametrize("outlier_count", [6, 150])
def test_timestamp_outliers_do_not_change_model_or_split(open_recommender, outlier_count):
    rec = open_recommender(generate_events(1, 600, days=200))
    assert "timestamps may be wrong" not in str(rec.build(train_window="90d"))
    neighbors = get_rows(rec.sql("FROM neighbors ORDER BY ALL"))
    split = rec.evaluate()["split"][0]
    insert_events(rec, [Event(1000 + user, 1000, 5, START + 3653 * DAY) for user in range(outlier_count)])
    assert f"{outlier_count} events dated 2034-01-01" in str(rec.build(train_window="90d"))
    assert get_rows(rec.sql("FROM neighbors ORDER BY ALL")) == neighbors
    assert rec.evaluate()["split"][0] == split


@pytest.mark.slow
def test_cutoff_among_outliers_includes_them(open_recommender):
    outliers = [Event(user, 99, 5, START + 3653 * DAY) for user in range(6)]
    assert open_recommender(generate_events(1) + outliers).evaluate(cutoff=START + 3000 * DAY)["users_tested"][0] == 6


ONE_TO_TEN = list(range(1, 11))
ONE_TO_FIVE = list(range(1, 6))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("levels", "code"),
    [
        (ONE_TO_TEN + [0] * 10, 0),
        (ONE_TO_FIVE + [0] * 4, 0),
        (ONE_TO_TEN + [-1] * 10, -1),
        ([*ONE_TO_FIVE * 9, -1], -1),
        ([-9.5, -3.2, 0, 4.4, 8.1, 99], 99),
        ([*ONE_TO_FIVE, -999], -999),
        ([*ONE_TO_FIVE, 9], 9),
    ],
)
def test_unrated_code_error_and_both_remedies(open_recommender, levels, code):
    rec = open_recommender(generate_events(1, 400, ratings=levels))
    for method in (rec.build, rec.evaluate, rec.tune):
        with pytest.raises(ItemCFError, match=f'so {code} looks like a code for "not rated"'):
            method()
    assert rec.build(similarity="balanced", rating_scale=(min(levels), max(levels))).neighbors
    rec.sql(f"DELETE FROM ratings WHERE rating = {code}", write=True)
    assert rec.build(similarity="balanced", k=5).neighbors


@pytest.mark.parametrize(
    "levels",
    [[0, *ONE_TO_TEN], [0, 0, 0, 1], [-1, 1], [-1, 0, 0, 0, 1], list(range(-10, 11)), ONE_TO_TEN, list(range(100))],
)
def test_valid_rating_scale_builds(open_recommender, levels):
    assert open_recommender(generate_events(1, 400, ratings=levels)).build(similarity="balanced").neighbors


@pytest.mark.slow
def test_rare_zero_ratings_build(open_recommender, datasets):
    rec = open_recommender()
    rec.load_ratings(datasets / "movietweetings/ratings.dat")
    assert "from 5 up are likes, on a scale of 0 to 10" in str(rec.build(similarity="none"))


def test_unrated_code_in_dataframe_error(open_recommender):
    rec = open_recommender()
    rec.load_ratings(pd.DataFrame({"user_id": [1, 1, 2, 2], "item_id": [1, 2, 1, 2], "rating": [1, 10, 7, -1]}))
    with pytest.raises(ItemCFError, match="not rated"):
        rec.build()


@pytest.mark.slow
@pytest.mark.parametrize("measure", ["tfidf", "bm25", "ease"])
def test_negative_ratings_error_for_count_measures(open_recommender, measure):
    rec = open_recommender(parse_ratings("1,A,5 1,B,4 2,A,-3 3,C,2 4,D,1"))
    with pytest.raises(ItemCFError, match="negative ratings: 1, down to -3"):
        rec.build(similarity=measure, value="rating")
    report = rec.build(similarity=measure, value="rating", min_rating=0)
    assert (report.neighbors, report.not_finite) == (2, 0)

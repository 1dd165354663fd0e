"""The public data sets load with no flags."""

import pytest

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("kind", "files", "rows", "users", "items"),
    [
        ("ratings", "ml-100k/u.data", 100_000, 943, 1_682),
        ("ratings", "ml-1m/ratings.dat", 1_000_209, 6_040, 3_706),
        ("ratings", "ml-latest-small/ratings.csv", 100_836, 610, 9_724),
        ("ratings", "movietweetings/ratings.dat", 100_000, 16_554, 10_506),
        ("ratings", "filmtrust/*.txt", 35_497, 1_508, 2_071),
        ("ratings", "amazon-electronics/*.csv", 50_698, 47_141, 3_529),
        ("clicks", "globo/clicks.parquet", 2_988_181, 322_897, 46_033),
        ("clicks", "gowalla/*.csv", 810_128 + 217_242, 29_858, 40_981),
        ("clicks", "lastfm/user_artists.dat", 92_834, 1_892, 17_632),
        ("clicks", "online-retail/*.gz", 541_909, 4_372, 4_070),
    ],
)
def test_event_dataset_counts(store, datasets, kind, files, rows, users, items):
    store.load(kind, str(datasets / files))
    counts = f"SELECT count(*), count(DISTINCT user_id), count(DISTINCT item_id) FROM {kind}"
    assert store.db.fetch_rows(counts) == [(rows, users, items)]


@pytest.mark.parametrize(
    ("file", "rows", "item", "title"),
    [
        ("ml-100k/u.item", 1_682, "543", "Misérables, Les (1995)"),
        ("ml-1m/movies.dat", 3_883, "73", "Misérables, Les (1995)"),
        ("ml-latest-small/movies.csv", 9_742, "73", "Misérables, Les (1995)"),
        ("movietweetings/movies.dat", 10_506, "0004936", "The Bank (1915)"),
        ("lastfm/artists.dat", 17_632, "1686", '"Weird Al" Yankovic'),
        ("online-retail/online_retail.csv.gz", 4_070, "71053", "WHITE METAL LANTERN"),
    ],
)
def test_item_dataset_count_and_title(store, datasets, file, rows, item, title):
    assert store.load("items", datasets / file).loaded == rows
    assert dict(store.fetch_rows("items", "item_id, title"))[item] == title

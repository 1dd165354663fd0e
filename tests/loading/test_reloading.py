"""A later load adds only the rows that are not stored yet."""

from hashlib import md5

import pandas as pd
import pytest

CLICKS = "u1,A\nu1,A\nu2,B\n"


def fetch_latest_rating(store):
    return store.fetch_column("ratings", "rating")[-1]


@pytest.mark.parametrize(
    ("kind", "content"),
    [
        ("clicks", CLICKS),
        ("clicks", "user,item,time\nu1,A,5\nu1,A,5\nu1,A,\nu1,A,\n"),
        ("ratings", "u1,A,2\nu1,A,5\n"),
        ("ratings", "u1,A,2,1700000000\nu1,A,5,1700000000\nu1,A,1,\n"),
    ],
)
def test_reload_of_same_rows_changes_nothing(store, kind, content):
    path = store.write_file(content)
    first = store.load(kind, path)
    assert "with the same user and item" in first.lines()[-1]
    before = store.fetch_rows(kind, "*")
    assert len(before) == first.read
    for sources in (path, store.write_file(content.replace("\n", "\r\n")), [path, path]):
        report = store.load(kind, sources)
        assert (report.loaded, report.repeated) == (0, report.read)
    assert store.fetch_rows(kind, "*") == before


def test_frame_reload_adds_nothing(store):
    frame = pd.DataFrame({"user": [1, 1], "item": [2, 2]})
    assert [store.load("clicks", frame).loaded for _ in range(2)] == [2, 0]


def test_copy_in_same_call_is_duplicate(store):
    assert store.load("clicks", [store.write_file(CLICKS), store.write_file(CLICKS)]).loaded == 3


@pytest.mark.parametrize("kind", ["clicks", "ratings"])
@pytest.mark.parametrize("in_one_call", [False, True])
def test_overlapping_export_adds_only_new_rows(store, kind, in_one_call):
    files = [store.write_file(f"user,item,rating,time\nu1,A,4,{day}\nu1,A,4,{day + 1}\n") for day in (1, 2)]
    for sources in [files] if in_one_call else files:
        store.load(kind, sources)
    time = "clicked_at" if kind == "clicks" else "rated_at"
    assert store.fetch_column(kind, f"epoch({time})") == [1, 2, 3]


def test_untimed_clicks_of_different_file_are_added(store):
    store.load_text("clicks", CLICKS)
    assert store.load_text("clicks", "u1,A\nu2,B\n").loaded == 2


@pytest.mark.parametrize("time", ["", ",2024-01-01"])
@pytest.mark.parametrize("name", [None, "today.csv"])
def test_reverted_rating_is_stored(store, time, name):
    for rating in (2, 5, 2):
        store.load("ratings", store.write_file(f"u1,A,{rating}{time}\n", name))
        assert fetch_latest_rating(store) == rating


def test_untimed_rating_overrides_intervening_timed_rating(store):
    for content in ("u1,A,2\n", "u1,A,5,1700000000\n", "u1,A,2\n"):
        store.load_text("ratings", content)
    assert fetch_latest_rating(store) == 2


def test_renamed_old_file_keeps_newer_rating(store):
    old = store.write_file("u1,A,2\n")
    store.load("ratings", old)
    store.load_text("ratings", "u1,A,5\n")
    store.load("ratings", old.rename(store.directory / "renamed.csv"))
    assert fetch_latest_rating(store) == 5


def test_reload_of_duplicate_only_file_keeps_newer_rating(store):
    store.load_text("ratings", "u1,A,2\n")
    store.load("ratings", path := store.write_file("u1,A,1\nu1,A,2\n"))
    store.load_text("ratings", "u1,A,5\n")
    assert store.load("ratings", path).loaded == 0


def test_deleted_rating_loads_again(store):
    store.load_text("ratings", "u1,A,2\n")
    store.load("ratings", newer := store.write_file("u1,A,5\n"))
    store.db.execute("DELETE FROM ratings WHERE rating = 5")
    store.load("ratings", newer)
    assert fetch_latest_rating(store) == 5


@pytest.mark.parametrize(("condition", "restored_count"), [("true", 3), ("user_id = 'u1'", 2)])
def test_deleted_rows_load_again(file_store, condition, restored_count):
    file_store.load_text("clicks", CLICKS)
    file_store.db.execute(f"DELETE FROM clicks WHERE {condition}")
    assert [file_store.load_text("clicks", CLICKS).loaded for _ in range(2)] == [restored_count, 0]


def test_wider_filter_adds_remaining_rows(store):
    path = store.write_file(CLICKS)
    store.load("clicks", path, where="item_id = 'A'")
    assert store.load("clicks", path).loaded == 1


def test_parse_digests_are_stable(store):
    """Existing databases hold these digests, and a load compares them to detect double counting."""
    store.load_text("clicks", "order_id,user,item,date,time\no1,u1,A,2024-03-14,10:00\n", sep=",", where="true")
    assert store.fetch_rows("cf_work.loads", "first_bytes, read_as, part") == [
        ("54:f8412e12e848c640", "92:eefce06c812478e6 0.", "0:e3b0c44298fc1c144:b5bea41b6c623f7c")
    ]


def test_fingerprint_is_stable(file_store):
    """If it changes, the fingerprints in existing databases need a migration."""
    file_store.load_text("clicks", CLICKS)
    digests = (md5(f"{line.replace(',', chr(0))}\0\0\0".encode()).digest() for line in CLICKS.split())
    expected = sum(int.from_bytes(digest, "little") >> 64 for digest in digests)
    assert file_store.fetch_column("cf_work.loads", "fingerprint") == [f"md5:{expected}"]

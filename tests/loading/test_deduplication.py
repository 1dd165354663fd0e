"""Exact fingerprints, and order lines that a later export corrects."""

import pandas as pd
import pytest

from itemcf_db import Recommender
from itemcf_db.errors import InputError

COLLIDING_CLICKS = ("10000002,1000000\n", "10000005,1000005\n")  # DuckDB's hash() is equal for these.
HEADER = "order_id,user_id,item_id,quantity,time\n"


def store_legacy_fingerprint(store):
    """Replace the fingerprint of the only load with the one that formats 1 and 2 stored."""
    store.db.execute("""
        UPDATE cf_work.loads SET fingerprint = (
            SELECT sum(hash(concat_ws(chr(0), user_id, item_id, event, chr(1) || basket_id), weight)) FROM clicks
        )
    """)


def write_export(store, *quantities):
    return store.write_file(HEADER + "".join(f"o1,u1,A,{quantity},2024-01-01 10:00:00\n" for quantity in quantities))


def get_weights(store):
    return sorted(store.fetch_column("clicks", "weight"))


@pytest.mark.parametrize("shared_click", ["", "1,2\n"])
@pytest.mark.parametrize("mode", ["one call", "two calls", "legacy fingerprint"])
def test_hash_collision_loses_no_click(store, shared_click, mode):
    first, second = (store.write_file(click + shared_click) for click in COLLIDING_CLICKS)
    store.load("clicks", [first, second] if mode == "one call" else first)
    if mode == "legacy fingerprint":
        store_legacy_fingerprint(store)
    if mode != "one call":
        store.load("clicks", second)
    expected = (first.read_text() + second.read_text()).split()
    assert [",".join(row) for row in store.fetch_rows("clicks")] == expected


def test_copy_matches_fingerprint_stored_by_format_2(store):
    store.load_text("clicks", "u1,A\nu1,A\nu2,B\n")
    store.db.execute("UPDATE cf_work.loads SET fingerprint = '24093090050720144566'")
    assert store.load_text("clicks", "u2,B\nu1,A\nu1,A\n").loaded == 0


@pytest.mark.parametrize("change", ["DELETE FROM clicks", "UPDATE clicks SET item_id = 'other'"])
def test_legacy_fingerprint_matches_after_rows_change(store, change):
    content = "".join(COLLIDING_CLICKS) + "1,2\n"
    store.load_text("clicks", content)
    store_legacy_fingerprint(store)
    store.db.execute(f"{change} WHERE user_id = '10000002'")
    assert [store.load_text("clicks", content).loaded for _ in range(2)] == [1, 0]


def test_legacy_load_without_baskets_gains_them_from_copy(store):
    content = "order_id,user_id,item_id\no1,u1,A\no2,,B\n"
    store.load_text("clicks", content, basket_col="none")
    store_legacy_fingerprint(store)
    store.load_text("clicks", content)
    assert store.fetch_column("clicks", "basket_id") == ["o1", "o2"]


@pytest.mark.slow
@pytest.mark.parametrize("in_one_call", [False, True])
@pytest.mark.parametrize(
    ("exports", "expected"),
    [
        ([[12], [2]], [2]),
        ([[12], [0]], [0]),
        ([[12], [2], [12]], [12]),
        ([[12, 3], [2, 3]], [2, 3]),
        ([[12, 3], [3]], [3, 12]),
        ([[12], [12, 3]], [3, 12]),
        ([[12], [-2]], [-2, 12]),
        ([[12, -2], [-3]], [-3, 12]),
    ],
)
def test_later_export_corrects_order_line(store, exports, expected, in_one_call):
    paths = [write_export(store, *quantities) for quantities in exports]
    for sources in [paths] if in_one_call else paths:
        store.load("clicks", sources)
    assert get_weights(store) == expected
    for sources in [paths, *paths]:
        assert store.load("clicks", sources).loaded == 0
        assert get_weights(store) == expected


@pytest.mark.parametrize(
    "row",
    [
        "o2,u1,A,2,2024-01-01 10:00:00",
        "o1,u2,A,2,2024-01-01 10:00:00",
        "o1,u1,B,2,2024-01-01 10:00:00",
        "o1,u1,A,2,2024-01-01 10:00:01",
        "o1,u1,A,2,",
        ",u1,A,2,2024-01-01 10:00:00",
    ],
)
def test_different_order_line_is_added(store, row):
    store.load("clicks", write_export(store, 12))
    store.load_text("clicks", f"{HEADER}{row}\n")
    assert get_weights(store) == [2, 12]


def test_anonymous_order_line_is_corrected_and_reported(store):
    for quantity in (12, 2):
        report = store.load_text("clicks", f"{HEADER}o0,u1,B,1,2024-01-01\no1,,A,{quantity},2024-01-01\n")
    assert get_weights(store) == [1, 2]
    assert (report.loaded, report.repeated) == (1, 1)
    assert report.notes[0].startswith("Replaced 1 row")


def test_export_without_quantities_keeps_stored_weight(store):
    store.load("clicks", write_export(store, 12))
    assert store.load_text("clicks", "order_id,user_id,item_id,time\no1,u1,A,2024-01-01 10:00:00\n").repeated == 1
    assert get_weights(store) == [12]


def test_two_filters_on_one_file_keep_both_rows(store):
    path = write_export(store, 12, 2)
    for condition in ("quantity > 5", "quantity <= 5"):
        store.load("clicks", path, where=condition)
    assert get_weights(store) == [2, 12]


def test_failed_load_rolls_back_corrections(store):
    content = "order_id,user_id,item_id,quantity,price,time\no1,u1,A,12,5,2024-01-01\no1,u1,B,1,1,2024-01-01\n"
    store.load_text("clicks", content)
    with pytest.raises(InputError, match="count twice"):
        store.load_text("clicks", content, weight_col="price")
    assert get_weights(store) == [1, 12]


@pytest.mark.slow
def test_correction_after_build_gives_same_lists_as_clean_load():
    def create_orders(quantity):
        columns = {"order_id": [1, 1, 2, 2, 3], "user_id": [1, 1, 2, 2, 3], "item_id": [1, 2, 2, 3, 1]}
        return pd.DataFrame(columns | {"quantity": [1, 1, 1, 1, quantity], "time": pd.Timestamp("2024-01-01")})

    def get_results(*quantities):
        with Recommender() as rec:
            for quantity in quantities:
                rec.load_clicks(create_orders(quantity))
                rec.build(similarity="cosine")
            return rec.sql("SELECT weight FROM feedback WHERE user_id = '3'")["weight"].tolist(), rec.top_items(3)

    assert get_results(12, 2) == get_results(2)
    assert get_results(12, 2)[0] == [2]

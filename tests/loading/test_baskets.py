"""The basket column, anonymous rows, and reloading a log with baskets."""

import pandas as pd
import pyarrow as pa
import pytest

from itemcf_db.errors import InputError, OptionError

LOG = """order_id,user_id,item_id,time
o1,1,A,2024-01-01
o1,1,B,2024-01-01
o2,1,A,2024-01-01
o3,,A,2024-01-02
o4,,A,2024-01-02
,2,B,2024-01-02
,,B,2024-01-02
"""
EXPECTED_CLICKS = [
    ("1", "A", "o1"),
    ("1", "B", "o1"),
    ("1", "A", "o2"),
    (None, "A", "o3"),
    (None, "A", "o4"),
    ("2", "B", None),
]


def fetch_clicks(store):
    return store.fetch_rows("clicks", "user_id, item_id, basket_id")


@pytest.mark.parametrize("name", ["order_id", "InvoiceNo", "Invoice", "session_id", "BASKET_ID", "transactionid"])
def test_standard_basket_name_keeps_anonymous_rows(store, name):
    report = store.load_text("clicks", LOG.replace("order_id", name))
    assert fetch_clicks(store) == EXPECTED_CLICKS
    assert (report.read, report.loaded, report.without_user) == (7, 6, 1)
    assert "Kept 2 rows with a basket and no user" in report.notes[0]
    assert report.notes[-1].startswith("1 row with the same user and item")


@pytest.mark.parametrize("basket_col", ["trip", 1])
def test_basket_col_by_name_or_position(store, basket_col):
    store.load_text("clicks", LOG.replace("order_id", "trip"), basket_col=basket_col)
    assert fetch_clicks(store) == EXPECTED_CLICKS


def test_basket_col_none_excludes_anonymous_rows(store):
    assert store.load_text("clicks", LOG, basket_col="none").without_user == 3
    assert set(store.fetch_column("clicks", "basket_id")) == {None}


def test_late_non_numeric_user_is_not_anonymous(store):
    store.load_text("clicks", "user,item,order_id\n" + "1,2,3\n" * 2100 + "ann,2,C4\n")
    assert fetch_clicks(store)[-1] == ("ann", "2", "C4")


@pytest.mark.parametrize("missing", ["NULL", "NA", "(not set)", ""])
def test_missing_basket_marker_becomes_null(store, missing):
    store.load("clicks", pd.DataFrame({"user": [1, 1], "item": [2, 3], "session_id": ["visit", missing]}))
    assert store.fetch_column("clicks", "basket_id") == ["visit", None]


def test_baskets_become_users_only_with_basket_col(store):
    with pytest.raises(InputError, match='only baskets, pass basket_col="order_id"'):
        store.load_text("clicks", "order_id,item_id\no1,A\n")
    store.load_text("clicks", "order_id,item_id\no1,A\n", basket_col="order_id")
    assert fetch_clicks(store) == [("o1", "A", "o1")]


@pytest.mark.parametrize(("layout", "content"), [("baskets", "a,b\nb,c,d\n"), ("matrix", "a,b\n1,0\n1,1\n0,1\n")])
def test_layout_line_becomes_basket(store, layout, content):
    store.load_text("clicks", content, layout=layout)
    assert store.fetch_column("clicks", "basket_id") == store.fetch_column("clicks", "user_id")


@pytest.mark.parametrize(
    ("row", "expected_rows", "cause"),
    [("1.2E+15,1,B,1", [("1", "B", None)], "was rounded"), ("8,,,1", [], "no item"), ("8,,B,x", [], "not a number")],
)
def test_bad_basket_or_anonymous_row_error_only_with_basket_col(store, row, expected_rows, cause):
    log = f"order_id,user_id,item_id,quantity\n7,1,A,1\n{row}\n"
    with pytest.raises(InputError, match=f"line 3.*{cause}"):
        store.load_text("clicks", log, basket_col="order_id")
    store.load_text("clicks", log)
    assert fetch_clicks(store) == [("1", "A", "7"), *expected_rows]


def test_list_column_is_not_inferred_as_basket(store):
    store.load("clicks", pa.table({"user": [1], "item": [2], "basket": [[2, 3]]}))
    assert fetch_clicks(store) == [("1", "2", None)]


@pytest.mark.parametrize(
    ("kind", "basket_col", "message"),
    [
        ("ratings", "order_id", "does not apply"),
        ("clicks", "item_id", "its own column"),
        ("clicks", "trip", "no column"),
    ],
)
def test_invalid_basket_col_error(store, kind, basket_col, message):
    with pytest.raises((OptionError, InputError), match=message):
        store.load_text(kind, LOG, basket_col=basket_col, item_col="item_id")


@pytest.mark.parametrize("options", [{}, {"time_col": "none"}])
@pytest.mark.parametrize("is_copy", [False, True])
def test_reload_backfills_baskets_and_anonymous_rows_once(store, options, is_copy):
    path = store.write_file(LOG)
    store.load("clicks", path, basket_col="none", **options)
    for loaded in (2, 0):
        assert store.load("clicks", store.write_file(LOG) if is_copy else path, **options).loaded == loaded
        assert sorted(fetch_clicks(store), key=str) == sorted(EXPECTED_CLICKS, key=str)


def test_reload_without_baskets_changes_nothing(store):
    store.load_text("clicks", LOG)
    assert store.load_text("clicks", LOG, basket_col="none").loaded == 0
    assert fetch_clicks(store) == EXPECTED_CLICKS


@pytest.mark.parametrize("earlier_columns", [["a"], ["none", "a"]])
def test_reload_with_other_basket_col_error(store, earlier_columns):
    path = store.write_file("user,item,time,a,b\n1,A,2024-01-01,x,y\n")
    for column in earlier_columns:
        store.load("clicks", path, basket_col=column)
    with pytest.raises(InputError, match="count twice"):
        store.load("clicks", path, basket_col="b")


@pytest.mark.parametrize("time", ["", "2024-01-01"])
@pytest.mark.parametrize("in_one_call", [False, True])
def test_same_click_in_other_basket_is_not_duplicate(store, time, in_one_call):
    files = [store.write_file(f"user,item,time,order_id\n1,A,{time},{basket}\n") for basket in "xy"]
    for sources in [files] if in_one_call else files:
        store.load("clicks", sources)
    assert store.fetch_column("clicks", "basket_id") == ["x", "y"]

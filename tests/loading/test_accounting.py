"""Every row is counted as loaded, duplicate, without a user, filtered or bad."""

import pytest

from itemcf_db.errors import InputError, OptionError

SHOP = """Invoice,StockCode,Quantity,InvoiceDate,CustomerID,Unit Price
1,A,6,13/01/2011 08:26,17850,2.5
,B,10,13/01/2011 08:26,,3
2,A,-6,02/02/2011 09:00,17850,2.5
3,C,many,03/02/2011 09:00,12,11
4,D,9,04/02/2011 09:00,12,10
"""


def test_report_counts_sum_to_rows_read(store):
    store.load_text("clicks", SHOP[: SHOP.index(",B")])
    report = store.load_text("clicks", SHOP, where="Invoice <> 2", skip_bad_rows=True)
    assert report.read == 5
    assert (report.loaded, report.repeated, report.without_user, report.filtered, report.bad) == (1,) * 5
    assert "user from CustomerID, item from StockCode, weight from Quantity" in report.lines()[0]
    assert "1 loaded, 1 repeated, 1 without a user, 1 filtered by --where, 1 bad" in report.lines()[1]


@pytest.mark.parametrize(
    ("where", "items"),
    [
        ("quantity > 0", "AD"),
        ("\"Unit Price\" < 9 -- not '10' < '9'", "AA"),
        ("InvoiceDate < '2011-02-03'", "AA"),
        ("Invoice LIKE '4%'", "D"),
        ("item_id = 'D'", "D"),
    ],
)
def test_where_compares_by_type(store, where, items):
    store.load_text("clicks", SHOP, where=where)
    assert store.fetch_column("clicks", "item_id") == list(items)


@pytest.mark.parametrize("where", ["Colour = 1", "Quantity >", "true); DELETE FROM clicks; SELECT (1"])
def test_invalid_where_error(store, where):
    with pytest.raises(OptionError, match=r"^where "):
        store.load_text("clicks", SHOP, where=where)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("u1,A,4,9\nu2,B,3,9\n", "line 2: it has 4 fields where the header has 3"),
        ("u1,A,4\nu2,B\n", "line 3: it has 2 fields"),
        ('u1,"A\nB",4\n\nu2,B,good\n', "line 5: rating 'good' is not a number"),
        ("u1,A,inf\n", "line 2: rating 'inf' is not a finite"),
        ("u1,A,NaN\n", "line 2: there is no rating"),
        ("u1,,3\n", "line 2: there is no item"),
        ('u1,"A,4\nu2,B,3\n', "line 2: a quote is opened and never closed"),
        ("u1,A\0,4\n", "line 2: it holds a NUL"),
        ("1,2,3\n" * 5000 + "1,2,3,4\n", "line 5002: it has 4 fields"),
    ],
    ids=range(9),
)
def test_bad_row_rolls_back_all_sources(store, rows, message):
    store.load_text("ratings", "old,old,1\n")
    files = [store.write_file("u9,Z,5\n"), store.write_file("user,item,rating\n" + rows, "bad.csv")]
    with pytest.raises(InputError, match=rf"bad\.csv, {message}.*skip_bad_rows=True"):
        store.load("ratings", files, replace=True)
    assert store.fetch_rows("ratings") == [("old", "old", 1)]


def test_skipped_bad_rows_are_stored_once(store):
    path = store.write_file('user,item,rating\nu1,"A,4\nu2,B,3\nu3,C,1,2\n')
    for _ in range(2):
        assert store.load("ratings", path, skip_bad_rows=True).bad == 2
    assert store.fetch_rows("ratings") == [("u2", "B", 3)]
    assert store.fetch_rows("bad_rows", "source, line, user_id, content") == [
        (str(path), 2, "u1", 'u1,"A,4'),
        (str(path), 4, "u3", "u3,C,1,2"),
    ]


def test_replace_keeps_custom_column_and_clears_load_log(file_store):
    file_store.load_text("ratings", "u1,A,4\nu1,B,x\n", skip_bad_rows=True)
    file_store.db.execute("ALTER TABLE ratings ADD COLUMN note VARCHAR DEFAULT 'kept'")
    path = file_store.write_file("u2,B,3\n")
    file_store.load("ratings", path, replace=True)
    assert file_store.fetch_rows("ratings", "user_id, note") == [("u2", "kept")]
    assert file_store.fetch_column("cf_work.loads", "path") == [str(path)]
    assert file_store.fetch_rows("bad_rows") == []


def test_replace_with_empty_source_error(store):
    store.load_text("ratings", "u1,A,4\n")
    assert store.load_text("ratings", "user,item,rating\n").read == 0
    with pytest.raises(InputError, match="no rows"):
        store.load_text("ratings", "user,item,rating\n", replace=True)
    assert store.fetch_rows("ratings") == [("u1", "A", 4)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "first_user", "where"),
    [
        ("clicks", "0", None),
        ("clicks", "NULL", None),
        ("clicks", "0", "item IN (SELECT range FROM range(7))"),
        ("items", "0", None),
    ],
)
def test_parallel_scan_preserves_row_order(store, kind, first_user, where):
    path = store.directory / "long.csv"
    rows = (
        f"SELECT if(range = 0, {first_user}, range)::DOUBLE AS user, range % 7 AS item, range AS weight, range AS price"
    )
    store.db.execute(f"COPY ({rows}, repeat('x', 100) FROM range(400000)) TO '{path}'")
    store.load(kind, path, where=where)
    steps = f"SELECT weight, weight - lag(weight) OVER (ORDER BY rowid) AS step FROM {kind}"
    if kind == "items":
        assert store.db.fetch_value("SELECT min(price) FROM items") == 399_993
    else:
        assert store.db.fetch_rows(f"SELECT min(step), max(step), max(weight) FROM ({steps})") == [(1, 1, 399_999)]


@pytest.mark.parametrize("row", ["1,2", "1,2,x,y", "1,2\0\0,x"])
def test_late_malformed_row_detected_with_unused_columns(store, row):
    with pytest.raises(InputError, match="line 5002"):
        store.load_text("clicks", "user,item,note\n" + "1,2,x\n" * 5000 + row)

"""Paths, pipes, frames, workbooks and queries."""

import io
import os
import subprocess
import sys
import threading
import uuid
from contextlib import closing
from datetime import datetime

import duckdb
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from itemcf_db.connections.opening import open_database
from itemcf_db.errors import InputError, LimitError
from itemcf_db.loading.loader import stage_sources
from itemcf_db.options.loading import LoadOptions, Query

COLUMNS = {"user": [17850.0, None, 12.0], "item": ["007", "8", "7"], "rating": [4, 1, 3]}
SELECT = "FROM (VALUES (17850.0, '007', 4), (NULL, '8', 1), (12.0, '7', 3)) AS t(user, item, rating)"


def write_parquet(store):
    path = store.directory / "user=9" / "d[1].parquet"
    path.parent.mkdir()
    pd.DataFrame(COLUMNS).to_parquet(path)
    return path


def write_workbook(store, sheets=None):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me"])
    for name in sheets or ["Ratings"]:
        sheet = workbook.create_sheet(name)
        for row in (["Shop export"], [], list(COLUMNS), *zip(*COLUMNS.values(), strict=True)):
            sheet.append(row)
    workbook.save(path := store.directory / "book.xlsx")
    return path


SOURCES = {
    "pandas": lambda _: pd.DataFrame(COLUMNS),
    "pandas index": lambda _: pd.DataFrame(COLUMNS).set_index(["user", "item"]),
    "pandas without names": lambda _: pd.DataFrame(list(zip(*COLUMNS.values(), strict=True))),
    "pandas categories": lambda _: pd.DataFrame(COLUMNS).astype("category"),
    "pandas objects": lambda _: pd.DataFrame(COLUMNS | {"item": ["007", 8, 7.0], "odd": [1j] * 3}, dtype=object),
    "saved by pandas": lambda store: store.write_file(pd.DataFrame(COLUMNS).to_csv()),
    "polars": lambda _: pl.DataFrame(COLUMNS),
    "lazy polars": lambda _: pl.LazyFrame(COLUMNS),
    "arrow stream": lambda _: pa.table(COLUMNS).to_reader(),
    "relation": lambda _: duckdb.connect().sql(SELECT),
    "own relation": lambda store: store.db.connection.sql(SELECT),
    "query": lambda _: Query(SELECT + ";"),
    "parquet": write_parquet,
    "workbook": write_workbook,
}


@pytest.mark.parametrize("source", SOURCES)
def test_source_types_give_same_rows(store, source):
    report = store.load("ratings", SOURCES[source](store))
    assert store.fetch_rows("ratings") == [("17850", "007", 4), ("12", "7", 3)]
    assert report.without_user == 1


def test_late_fraction_in_object_column_is_kept(store):
    store.load("ratings", pd.DataFrame({"user": 1, "item": 2, "rating": [4] * 5000 + [3.7]}, dtype=object))
    assert store.fetch_column("ratings", "rating")[-1] == 3.7


def test_zoned_times_become_utc(store):
    time = pd.to_datetime(["2024-01-01 09:00"]).tz_localize("Asia/Tokyo")
    store.load("clicks", pd.DataFrame({"user": [1], "item": [2], "time": time}))
    assert store.fetch_column("clicks", "clicked_at") == [datetime(2024, 1, 1)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rating": [1, 2, None]}, "row 3: there is no rating"),
        ({"user": [2.0**60, 1, 1]}, "row 1.*too large"),
    ],
)
def test_frame_bad_row_error(store, change, message):
    with pytest.raises(InputError, match=message):
        store.load("ratings", pd.DataFrame(COLUMNS | change))


def test_query_can_read_replaced_table(store):
    store.load_text("ratings", "u1,A,4\nu1,B,1\n")
    store.load("ratings", Query("FROM ratings WHERE rating > 3"), replace=True)
    assert store.fetch_rows("ratings") == [("u1", "A", 4)]


def test_ambiguous_sheets_require_sheet_option(store):
    path = write_workbook(store, ["May", "June"])
    with pytest.raises(InputError, match=r"'May', 'June'.*sheet"):
        store.load("ratings", path)
    assert "'June'" in store.load("ratings", path, sheet="June").lines()[0]


def test_glob_loads_in_natural_order_with_one_load_id(store):
    store.write_file("u1;A;5\r\n", "day10.csv")
    store.write_file("user,item,rating\nu1,A,2\n", "day9.csv")
    store.load("ratings", str(store.directory / "day*.csv"))
    assert store.fetch_column("ratings", "rating") == [2, 5]
    assert len(set(store.fetch_column("ratings", "load_id"))) == 1


@pytest.mark.parametrize("name", ["d[1].csv", "it's *.csv", "c0=9/d.csv.gz", "a\\[1].csv", "\udce9.csv"])
def test_special_characters_in_path_are_literal(store, name):
    store.write_file("wrong,file\n", "d1.csv")
    store.load("clicks", store.write_file("u1,A\n", name))
    assert store.fetch_rows("clicks") == [("u1", "A")]


def test_standard_input_and_named_pipe_load(store, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"u1,A\n")))
    os.mkfifo(pipe := store.directory / "pipe")
    threading.Thread(target=pipe.write_text, args=["u1,A\n"], daemon=True).start()
    assert [store.load("clicks", source).loaded for source in ("-", pipe)] == [1, 0]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("nothing-here*.csv", "no file"),
        (".", "is a directory"),
        ("scheme://ratings.csv", "never uses the network"),
        ([], "nothing to load"),
        (42, "Cannot load"),
        (Query("DELETE FROM ratings"), "one SELECT"),
    ],
)
def test_invalid_source_error(store, source, message):
    with pytest.raises(InputError, match=message):
        store.load("ratings", source)


@pytest.mark.parametrize(
    ("content", "users"),
    [
        ("ann\n007\n7\n", ["ann", "007", "7"]),
        ("Ann Lee\nBo Li\n", ["Ann Lee", "Bo Li"]),
        ("User ID\n5\n\n4\n", ["5", "4"]),
        ("item,customer\nA,u2\nB,u1\nC,u2\n", ["u2", "u1", "u2"]),
        ("3 187 2.5\n4 188 4\n", ["3", "4"]),
    ],
)
def test_stage_users_keeps_order_and_duplicates(store, content, users):
    staged = stage_sources(store.db, "users", store.write_file(content), LoadOptions())
    assert store.fetch_column(staged.table, "user_id") == users


def test_stage_in_read_only_database(file_store):
    file_store.db.close()
    files = [file_store.write_file("1\t2\t5\t881250949\n"), file_store.write_file("user,item\n,9\n1,2\n")]
    with closing(open_database(file_store.db.path, read_only=True)) as db:
        staged = stage_sources(db, "pairs", [*files, Query("SELECT 3 AS user, 4 AS item")], LoadOptions())
        assert db.fetch_rows(t"FROM {staged.table}") == [("1", "2"), ("1", "2"), ("3", "4")]


@pytest.mark.slow
def test_plain_files_need_no_heavy_imports(store):
    script = """
import sys
from itemcf_db.connections.opening import open_database
from itemcf_db.loading.loader import load_sources
from itemcf_db.options.loading import LoadOptions
load_sources(open_database(None), "ratings", sys.argv[1:], LoadOptions())
print(*{"pandas", "numpy", "pyarrow", "chardet"} & set(sys.modules))
"""
    command = [sys.executable, "-c", script, store.write_file("u1,A,4\n"), write_parquet(store)]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.split() == []


def test_polars_objects_are_read_as_text(store):
    users = [uuid.UUID(int=1), None]
    unsupported_columns = {"a": pl.Series([object()] * 2), "b": pl.Series([1, 2], dtype=pl.Int128), "c": [None] * 2}
    assert store.load("clicks", pl.DataFrame({"user": users, "item": [1, 2], **unsupported_columns})).without_user == 1
    assert store.fetch_rows("clicks") == [(str(users[0]), "1")]


def test_unused_arrow_columns_with_unsupported_types(store):
    unsupported_columns = {
        "a": pa.array([1.5]).cast(pa.float16()),
        "b": pa.array([1], pa.decimal256(60)),
        "c": [b"\xff"],
    }
    assert store.load("clicks", pa.table({"user": [1], "item": [2], **unsupported_columns})).loaded == 1


@pytest.mark.parametrize("origin", ["pandas", "arrow", "parquet"])
def test_periods_load_as_dates_or_raise(store, origin):
    frame = pd.DataFrame({"user": [1], "item": [2], "date": pd.period_range("2024-03-14", periods=1, freq="D")})
    if origin == "parquet":
        frame.to_parquet(path := store.directory / "periods.parquet")
        with pytest.raises(InputError, match=r"pandas Period.*is not a time"):
            store.load("clicks", path)
    else:
        store.load("clicks", frame if origin == "pandas" else pa.table(frame))
        assert store.fetch_column("clicks", "clicked_at") == [datetime(2024, 3, 14)]


def create_workbook(*rows):
    workbook = openpyxl.Workbook()
    for row in (["user", "item", "quantity"], *rows):
        workbook.active.append(row)
    return workbook


@pytest.mark.parametrize("row", [["ann", "A", "#DIV/0!"], ["ann", "#REF!", 1], ["#N/A", "A", 1]])
def test_sheet_error_value_is_bad_row(store, row):
    create_workbook(["bo", "A", 1], row).save(path := store.directory / "book.xlsx")
    with pytest.raises(InputError, match=r"row 3.*'#"):
        store.load("clicks", path)


def test_hidden_sheet_requires_sheet_option(store):
    workbook = create_workbook(["old", "A", 1])
    workbook.active.sheet_state = "hidden"
    workbook.active = workbook.create_sheet("Now")
    workbook.active.append(["new", "B"])
    workbook.save(path := store.directory / "book.xlsx")
    store.load("clicks", path)
    store.load("clicks", path, sheet="Sheet")
    assert store.fetch_column("clicks", "user_id") == ["new", "old"]


def test_distant_cell_limit_error(store):
    workbook = create_workbook(["ann", "A", 1])
    workbook.active["IV200000"] = "x"
    workbook.save(path := store.directory / "book.xlsx")
    with pytest.raises(LimitError, match="IV200000"):
        store.load("clicks", path)

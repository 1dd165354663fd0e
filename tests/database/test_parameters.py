"""`rec.sql(query, params)`: values are never parsed as SQL, and a frame is registered as a table for one call."""

from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from itemcf_db import OptionError, QueryError, Recommender

SELECTED_ITEMS = pd.DataFrame({"item_id": ["B", "C"]})


@pytest.fixture(scope="module", params=["memory", "file"])
def rec(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("sql") / "a.duckdb" if request.param == "file" else None
    with Recommender(path) as recommender:
        recommender.load_clicks(pd.DataFrame({"user": [1, 1, 2, 2, 2], "item": [*"ABABC"]}))
        recommender.load_items(pd.DataFrame({"item_id": [*"ABC"], "brand": [*"xxy"]}))
        recommender.build(similarity="cosine")
        yield recommender


def to_rows(frame):
    return frame.to_numpy().tolist()


def test_values_match_duckdb_bound_parameters(rec):
    values = [None, True, -7, 2**70, 0.1, float("inf"), "", "é'); DROP TABLE clicks; --", "a\0b", "? $1 \\", b"\0'"]
    values += [date(2024, 2, 29), datetime(2024, 1, 1, 2, 3, 4, 5), time(1, 2), timedelta(hours=1), Decimal("-1.50")]
    values += [UUID(int=5), [1, None], [], [["a'"]], np.float64(0.5), pd.Timestamp("2024-01-01")]
    query = "SELECT " + ", ".join(["?::VARCHAR"] * len(values))
    expected = duckdb.connect().execute(query, values).df()
    assert to_rows(rec.sql(query, values).fillna("NULL")) == to_rows(expected.fillna("NULL"))


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (datetime(2024, 1, 1, 2, tzinfo=timezone(timedelta(hours=2))), "2024-01-01 00:00:00"),
        (pd.Timestamp("2024-01-01", tz=UTC), "2024-01-01 00:00:00"),
        (np.datetime64("2024-01-01", "ns"), "2024-01-01 00:00:00"),
        (pd.Series([1, None], dtype="Int64"), "[1, NULL]"),
        (np.int32(3), "3"),
        (np.arange(2), "[0, 1]"),
        ([pd.NaT], "[NULL]"),
    ],
    ids=range(7),
)
def test_times_convert_to_utc_and_arrays_to_lists(rec, value, text):
    assert to_rows(rec.sql("SELECT ?::VARCHAR", [value])) == [[text]]


@pytest.mark.parametrize(
    ("query", "params", "row"),
    [
        ("SELECT 1-?, ?", (-1, 5), [2, 5]),
        ("SELECT $2, $1, $2", [1, 2], [2, 1, 2]),
        ("SELECT 'é', $Név, $n", {"név": "a", "n": "b"}, ["é", "a", "b"]),
        ("SELECT '?', $$ $a $$ AS \"?\", /* ? */ ? -- $b", ["x"], ["?", " $a ", "x"]),
        ("SELECT ?; SELECT ? LIMIT ?", [1, 2, 3], [2]),
    ],
)
def test_placeholder_syntax(rec, query, params, row):
    assert to_rows(rec.sql(query, params)) == [row]


def test_macros_accept_plan_selecting_parameters(rec):
    query = "SELECT item_id FROM recommend($user, visit := $visit, max_per := $caps, item_filter := $test)"
    recommendations = rec.sql(query, {"user": 9, "visit": ["C"], "caps": {"brand": 1}, "test": "brand = 'x'"})
    assert to_rows(recommendations) == [["A"]]


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table, pl.LazyFrame, duckdb.from_df])
@pytest.mark.parametrize("table", ["$selected", "selected", "?"])
def test_frame_is_registered_for_one_call(rec, convert, table):
    params = [convert(SELECTED_ITEMS)] if table == "?" else {"selected": convert(SELECTED_ITEMS)}
    assert to_rows(rec.sql(f"SELECT count(*) FROM clicks JOIN {table} AS selection USING (item_id)", params)) == [[3]]
    assert rec.sql("FROM duckdb_views() WHERE temporary AND NOT internal").empty


def test_write_requires_flag_and_is_atomic(rec):
    create = "CREATE TABLE notes AS SELECT *, $note AS note FROM $items"
    params = {"items": SELECTED_ITEMS, "note": "it's"}
    with pytest.raises(OptionError, match="write=True"):
        rec.sql(create, params)
    with pytest.raises(QueryError, match="it's"):
        rec.sql(f"{create}; SELECT error($note)", params, write=True)
    assert to_rows(rec.sql(f"{create}; FROM notes", params, write=True)) == [["B", "it's"], ["C", "it's"]]


@pytest.mark.parametrize(
    ("query", "params", "message"),
    [
        ("SELECT ?, ?", [1], r"needs the parameter \$2"),
        ("SELECT ?", [1, 2], r"\$2, but the query has no placeholder"),
        ("SELECT $a", {"b": 1}, r"needs the parameter \$a"),
        ("SELECT ?", "a", "must be a list"),
        ("FROM ?", SELECTED_ITEMS, "must be a list"),
        ("SELECT ?", [object()], r"\$1 has the type object"),
        ("FROM items", {"items": SELECTED_ITEMS}, "already has a table or view named 'items'"),
    ],
    ids=range(7),
)
def test_invalid_params_error(rec, query, params, message):
    with pytest.raises(OptionError, match=message):
        rec.sql(query, params)

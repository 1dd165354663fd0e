"""Role inference either identifies each column or raises an error."""

from datetime import datetime

import pandas as pd
import pytest

from itemcf_db.errors import InputError


@pytest.mark.parametrize(
    ("kind", "content", "option"),
    [
        ("clicks", "1,2014-04-07T10:51:09.277Z,214500001,1\n2,2014-04-07T13:56:37.614Z,214500001,1\n", "item_col"),
        ("clicks", "7,1511544000,A\n9,1511544004,B\n", "item_col"),
        ("clicks", "14/03/2024 10:00,ann,A\n15/03/2024 10:00,bo,A\n", "user_col"),
        ("clicks", "7,view,A\n9,add_to_cart,B\n", "item_col"),
        ("clicks", "7,A,kitchen\n9,B,garden\n", "event_col"),
        ("clicks", "7,A,1511544000,1511544900\n", "time_col"),
        ("clicks", "0,424,4076\n1,1311,1574\n", "user_col"),
        ("ratings", "0,424,4076,5\n1,1311,1574,4\n", "rating_col"),
        ("ratings", "58,424,7,5\n13,1311,9,4\n", "rating_col"),
        ("ratings", "7,4.5,17\n9,3,12\n", "item_col"),
        ("ratings", "7,A,4,100\n", "time_col"),
        ("ratings", "0,1,2\n424,4076,5\n", "header=True or header=False"),
    ],
)
def test_headerless_ambiguous_columns_error(store, kind, content, option):
    with pytest.raises(InputError, match=option):
        store.load_text(kind, content)


def test_ambiguity_error_lists_columns_and_option_resolves_it(store):
    content = "1,2014-04-07T10:51:09Z,214500001,1\n"
    with pytest.raises(InputError, match="2: '2014-04-07T10:51:09Z', 3: '214500001'"):
        store.load_text("clicks", content)
    store.load_text("clicks", content, item_col=3)
    assert store.fetch_rows("clicks", "user_id, item_id, weight, year(clicked_at)") == [("1", "214500001", 1, 2014)]


@pytest.mark.parametrize(("options", "weights"), [({}, [1, 1]), ({"weight_col": 3}, [10, 400_000_000])])
def test_headerless_weight_requires_weight_col(store, options, weights):
    store.load_text("clicks", "1,A,10,pv,1511544000\n3,C,400000000,pv,1511544004\n", **options)
    assert store.fetch_rows("clicks", "weight, event, year(clicked_at)") == [(weight, "pv", 2017) for weight in weights]


def test_long_numeric_id_is_not_inferred_as_time(store):
    store.load_text("ratings", "A2X,1400532655,5.0,1365811200\n")
    assert store.fetch_rows("ratings") == [("A2X", "1400532655", 5)]


@pytest.mark.parametrize("origin", ["file", "frame", "R"])
def test_saved_index_column_is_ignored(store, origin):
    path = store.write_file('"","V1","V2","V3"\n"1",424,4076,5\n' if origin == "R" else ",0,1,2\n0,424,4076,5\n")
    store.load("ratings", pd.read_csv(path) if origin == "frame" else path)
    assert store.fetch_rows("ratings", "user_id, item_id, rating, rated_at") == [("424", "4076", 5, None)]


@pytest.mark.parametrize(
    ("names", "cells", "is_time"),
    [
        ("transaction_timestamp", "2024-03-14 00:00:00", True),
        ("visitStartTime,order_id", "1710374400,1500000000", True),
        ("Datum", "14.03.2024", True),
        ("signup_date,bought_on", "2020-01-01,2024-03-14", True),
        ("birth_date", "1990-03-14", False),
        ("watch_time,app_version,order_id", "35,1.2.10,1500000000", False),
    ],
)
def test_single_timestamp_column_is_inferred_as_time(store, names, cells, is_time):
    store.load_text("clicks", f"household_id,product_id,{names}\n1,A,{cells}\n")
    assert store.fetch_column("clicks", "clicked_at") == [datetime(2024, 3, 14) if is_time else None]


@pytest.mark.parametrize(
    "header", ["user_id:token\titem_id:token\trating:float\ttimestamp:float", "anonUserId\tweb_item_id\tmy rating\tts"]
)
def test_column_names_match_by_words(store, header):
    store.load_text("ratings", f"{header}\n1\tA\t4\t881250949\n")
    assert store.fetch_rows("ratings", "user_id, item_id, rating, year(rated_at)") == [("1", "A", 4, 1997)]


@pytest.mark.parametrize(("user", "missing"), [("7", "NA"), ("u7", "NA"), ("ann", "NULL"), ("ann", "(not set)")])
def test_missing_users_suggest_more_complete_column(store, user, missing):
    rows = "".join(f"s{n};{missing if n else user};A\n" for n in range(10))
    report = store.load_text("clicks", "session_id;user_id;item_id\n" + rows)
    assert store.fetch_column("clicks", "user_id") == [user, *[None] * 9]
    assert "--user-col 'session_id'" in report.notes[1]
    report = store.load_text("clicks", "session_id;user_id;item_id\n" + rows, basket_col="none", replace=True)
    assert (report.loaded, report.without_user) == (1, 9)
    assert "--user-col 'session_id'" in report.notes[0]


def test_not_set_marker_is_missing_user_in_frame(store):
    assert store.load("clicks", pd.DataFrame({"user": ["(not set)", "ann"], "item": 1})).without_user == 1

"""Column names propose roles, and the values confirm them, reject them or raise an error."""

from datetime import datetime

import pandas as pd
import pytest

from itemcf_db.errors import InputError


def build_csv(header, format_row, row_count=60):
    return "".join(f"{line}\n" for line in [*filter(None, [header]), *map(format_row, range(row_count))])


def get_item_ids(store, table="clicks"):
    return set(store.fetch_column(table, "item_id"))


@pytest.mark.parametrize("kind", ["clicks", "items"])
@pytest.mark.parametrize(
    "format_line_id",
    [lambda n: n + 1, lambda n: 9000 - 7 * n, lambda n: f"li_{n * 7919:x}", lambda n: n % 4 + 1],
    ids=["ascending", "descending", "opaque", "within_order"],
)
def test_line_number_is_not_the_item(store, kind, format_line_id):
    header = "item_id,order_id,customer_id,product_id,sku"
    store.load_text(kind, build_csv(header, lambda n: f"{format_line_id(n)},{n // 4},{n // 8},{n % 3 + 70},S{n % 3}"))
    assert get_item_ids(store, kind) == {"70", "71", "72"}


def test_line_number_is_not_the_item_when_catalog_ids_overlap_it(store):
    store.load_text("items", build_csv("id,title", lambda n: f"{n + 1},Title {n}", 100))
    store.load("clicks", pd.DataFrame({"item_id": range(1, 61), "user_id": 1, "product_id": [7, 9, 4] * 20}))
    assert get_item_ids(store) == {"7", "9", "4"}


def test_two_plausible_item_columns_error(store):
    content = build_csv("item_id,customer_id,product_id,sku", lambda n: f"{n},{n // 8},P{n % 3},S{n % 6}")
    with pytest.raises(InputError, match=r"'product_id'.*'sku'.*item_col"):
        store.load_text("clicks", content)
    store.load_text("clicks", content, item_col="sku")
    assert len(get_item_ids(store)) == 6


def test_unique_user_column_with_repeating_alternative_error(store):
    with pytest.raises(InputError, match=r"'user_id'.*'customer_id'.*user_col"):
        store.load_text("clicks", build_csv("user_id,customer_id,item_id", lambda n: f"{n},{n % 5},A"))


@pytest.mark.parametrize(
    ("header", "format_row", "row_count", "item_count"),
    [
        ("user_id,item_id,artist_id", lambda n: f"{n // 400},{n % 400},{n % 400 // 50}", 800, 400),
        ("user_id,item_id,product_id", lambda n: f"{n // 6},{n % 6 + 1},{n % 6 // 2}", 60, 6),
        ("user_id,item_id,order_id", lambda n: f"{n // 6},{n},{n // 3}", 60, 60),
        ("user_id,item_id,session_id", lambda n: f"{n},{n % 7},{n // 30}", 60, 7),
    ],
)
def test_standard_item_name_is_kept_without_contrary_values(store, header, format_row, row_count, item_count):
    store.load_text("clicks", build_csv(header, format_row, row_count))
    assert len(get_item_ids(store)) == item_count


@pytest.mark.parametrize("catalog_first", [False, True])
def test_catalog_and_log_get_the_same_key(store, catalog_first):
    loads = [
        ("clicks", build_csv("customer_id,article_id", lambda n: f"{n // 5},0108{n % 12:03}")),
        ("items", build_csv("article_id,product_code,prod_name", lambda n: f"0108{n:03},{n // 3},Top", 12)),
    ]
    for kind, content in reversed(loads) if catalog_first else loads:
        store.load_text(kind, content)
    assert get_item_ids(store, "items") == get_item_ids(store)


@pytest.mark.parametrize("key_name", ["sku", "movie_id", "ean"])
@pytest.mark.parametrize("prefix", ["", "K-"])
def test_catalog_key_is_the_column_that_matches_events(store, key_name, prefix):
    store.load_text("clicks", build_csv("user,item", lambda n: f"1,{prefix}{3 * n + 100}", 30))
    store.load_text("items", build_csv(f"id,{key_name},title", lambda n: f"{n},{prefix}{3 * n + 100},T{n}", 30))
    assert get_item_ids(store, "items") == get_item_ids(store)
    store.load_text(
        "items", f"id,{key_name},title\n31,{prefix}999,New\n", item_col=key_name if key_name == "ean" else None
    )
    assert get_item_ids(store, "items") - get_item_ids(store) == {f"{prefix}999"}


def test_log_key_is_the_column_that_matches_catalog(store):
    store.load_text("items", "sku,title\nPEN,Pen\nINK,Ink\n")
    store.load_text("clicks", "user_id,product_id,sku\n1,10,PEN\n1,11,INK\n")
    assert get_item_ids(store) == {"PEN", "INK"}


@pytest.mark.parametrize("other_name", ["artist_id", "parent_asin", "related_item_id"])
def test_new_item_is_not_keyed_by_a_reference(store, other_name):
    store.load_text("clicks", build_csv("user,item", lambda n: f"1,{n}"))
    store.load_text(
        "items", f"asin,{other_name},title\n900,3,New\n" if "asin" in other_name else f"id,{other_name}\n900,3\n"
    )
    assert get_item_ids(store, "items") == {"900"}


def test_catalog_with_two_unique_keys_and_no_events_error(store):
    with pytest.raises(InputError, match="item_col"):
        store.load_text("items", "article_id,product_code\n1,A\n2,B\n")


@pytest.mark.parametrize("missing", ["", "\\N", "NULL"])
def test_empty_column_is_neither_suggested_nor_selected(store, missing):
    content = build_csv("Name,Email,Lineitem sku,Receipt Number", lambda n: f"#{n},u{n % 5}@x.org,S{n % 3},{missing}")
    with pytest.raises(InputError) as error:
        store.load_text("clicks", content)
    assert "basket_col" not in str(error.value)
    assert "header=False" not in str(error.value)
    assert "basket from" not in store.load_text("clicks", content, user_col="Email").sources[0][1]


def test_filled_column_replaces_an_empty_one(store):
    header = "user_id,customer_id,item_id,sku,timestamp,date,order_id,invoice_no,weight,qty"
    store.load_text("clicks", f"{header}\n,7,,A,,2024-03-14,,I1,,2\n")
    expected = ("7", "A", datetime(2024, 3, 14), "I1", 2)
    assert store.fetch_rows("clicks", "user_id, item_id, clicked_at, basket_id, weight") == [expected]


def test_column_that_fills_late_is_not_empty(store):
    store.load_text("clicks", "user,item,order_id\n" + "1,A,\n" * 3000 + "1,A,o1\n")
    assert store.fetch_column("clicks", "basket_id")[-1] == "o1"


def test_log_of_anonymous_baskets_loads(store):
    store.load_text("clicks", "order_id,user_id,item_id\no1,,A\n")
    assert store.fetch_rows("clicks", "user_id, basket_id") == [(None, "o1")]


@pytest.mark.parametrize("name", ["last_watch_dt", "first_played", "updated_at", "last_seen"])
def test_only_date_is_the_time(store, name):
    store.load_text(
        "clicks", build_csv(f"user_id,item_id,{name},total_dur", lambda n: f"{n % 4},{n % 5},2021-05-{n % 7 + 10},9")
    )
    assert store.fetch_column("clicks", "clicked_at")[0] == datetime(2021, 5, 10)


@pytest.mark.parametrize("name", ["last_seen", "first_purchase_date", "last_login"])
def test_date_of_the_user_is_not_the_time(store, name):
    store.load_text("clicks", build_csv(f"user_id,item_id,{name}", lambda n: f"{n % 4},{n},2021-05-{n % 4 + 10}"))
    assert set(store.fetch_column("clicks", "clicked_at")) == {None}


def test_two_plausible_time_columns_error(store):
    content = "user,item,opened,closed\n1,A,2024-03-14,2024-03-20\n"
    with pytest.raises(InputError, match=r"'opened'.*'closed'.*time_col"):
        store.load_text("clicks", content)
    store.load_text("clicks", content, time_col="opened")
    assert store.fetch_column("clicks", "clicked_at") == [datetime(2024, 3, 14)]


@pytest.mark.parametrize(
    ("header", "values", "hour"),
    [
        ("date,time_ms", "20240314,1710428940000", 15),
        ("event_date,ts_us", "2024-03-14,1710428940000000", 15),
        ("order_date,created_at", "14/03/2024,2024-03-14 15:09:00", 15),
        ("date,time", "2024-03-14,15:09:00", 15),
        ("order_date,order_time", "2024-03-14,3:09 PM", 15),
        ("time,started", "35,2024-03-14 15:09:00", 15),
        ("order_date,created_at", "2024-03-14,2025-01-01 15:09:00", 0),
        ("date,updated_at", "2024-03-14,2024-03-14 15:09:00", 0),
        ("date,time_ms", "2024-03-14,35000", 0),
        ("date,watch_time", "2024-03-14,01:09:00", 0),
    ],
)
def test_exact_time_is_preferred_to_its_date(store, header, values, hour):
    store.load_text("clicks", f"user_id,video_id,{header}\n1,A,{values}\n")
    assert store.fetch_column("clicks", "date_trunc('hour', clicked_at)") == [datetime(2024, 3, 14, hour)]


def test_invalid_time_of_day_is_a_bad_row(store):
    with pytest.raises(InputError, match=r"line 3.*'noon' is not a time of day"):
        store.load_text("clicks", "user,item,date,time\n1,A,2024-03-14,10:00\n1,A,2024-03-14,noon\n")


@pytest.mark.parametrize(
    ("header", "values", "weight"),
    [
        ("QUANTITYORDERED", "-2", -2),
        ("Lineitem quantity", "3", 3),
        ("qty_shipped,qty_ordered,qty_refunded", "1,3,2", 3),
        ("weight,quantity", "2 kg,3", 3),
        ("quantity_in_stock", "40", 1),
        ("QuantityPerUnit", "12", 1),
        ("order_quantity", "a dozen", 1),
    ],
)
def test_quantity_is_the_weight(store, header, values, weight):
    store.load_text("clicks", f"ORDERNUMBER,CUSTOMERNAME,PRODUCTCODE,{header}\n1,Ann,A,{values}\n")
    assert store.fetch_column("clicks", "weight") == [weight]


def test_product_weight_is_not_the_click_weight(store):
    store.load_text(
        "clicks", build_csv("user,item,weight,quantity", lambda n: f"{n},{n % 3},{n % 3 * 100 + 50},{n % 2 + 1}")
    )
    assert set(store.fetch_column("clicks", "weight")) == {1, 2}


@pytest.mark.parametrize("options", [{}, {"event_col": "none"}, {"user_col": 2, "event_col": "none"}])
@pytest.mark.parametrize("row_count", [1, 30])
def test_headerless_log_with_extra_id_columns_error(store, options, row_count):
    content = build_csv("", lambda n: f"{n + 1}\tU5{n % 4}\t11/13/2019 9:00:00 AM\tN1 N2\tN3-1 N4-0", row_count)
    with pytest.raises(InputError, match=r"2: 'U50'.*4: 'N1 N2'.*item_col") as error:
        store.load_text("clicks", content, **options)
    assert "layout=" not in str(error.value)
    with pytest.raises(InputError, match='layout="lists" cannot read'):
        store.load_text("clicks", content, layout="lists")


def test_headerless_title_is_not_a_category(store):
    store.load_text(
        "items", build_csv("", lambda n: f"N{n}\t{['sports', 'news'][n % 2]}\tgolf\tStory number {n} today", 40)
    )
    assert min(store.fetch_column("items", "title")) == "Story number 0 today"


@pytest.mark.parametrize("suffix", ["\tgolf", "\tStory {0} today\tAbstract {0} of it"])
def test_headerless_ambiguous_title_error(store, suffix):
    content = build_csv("", lambda n: f"N{n}\t{['sports', 'news'][n % 2]}{suffix.format(n)}", 40)
    with pytest.raises(InputError, match="title_col"):
        store.load_text("items", content)
    store.load_text("items", content, title_col=3 if "Story" in suffix else "none", category_col=2)
    assert min(store.fetch_rows("items", "item_id, title, categories"))[1:] == (
        "Story 0 today" if "Story" in suffix else None,
        "sports",
    )


def test_headerless_single_category_column_is_not_the_title(store):
    content = build_csv("", lambda n: f"N{n}\t{['sports', 'news'][n % 2]}", 40)
    with pytest.raises(InputError, match=r"title_col.*category_col"):
        store.load_text("items", content)
    store.load_text("items", content, title_col="none")
    assert min(store.fetch_rows("items")) == ("N0", None, "sports")


def test_line_number_is_not_the_item_when_products_first_repeat_late(store):
    store.load_text("clicks", build_csv("item_id,customer_id,product_id", lambda n: f"{n},{n // 9},P{n % 500}", 1500))
    assert len(get_item_ids(store)) == 500


def test_short_later_export_keeps_the_item_column(store):
    header = "item_id,customer_id,product_id"
    store.load_text("clicks", build_csv(header, lambda n: f"{n},{n // 9},{n % 20}"))
    store.load_text("clicks", f"{header}\n60,8,5\n")
    assert len(get_item_ids(store)) == 20

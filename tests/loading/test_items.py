"""Catalogs: titles, attributes and their types, and updates."""

from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from itemcf_db.errors import InputError
from itemcf_db.progress import log


def fetch_items(store, columns="*"):
    return store.db.fetch_rows(f"SELECT {columns} FROM items ORDER BY item_id")


def test_most_frequent_title_is_stored(store):
    path = store.write_file("sku,description\nA,damaged\nA,Mug\nA,Mug\nA,\nA,\nA,\nA,lost\nB,Old\nB,New\n")
    reports = [store.load("items", path) for _ in range(2)]
    assert fetch_items(store, "title") == [("Mug",), ("New",)]
    assert [(report.loaded, report.repeated) for report in reports] == [(2, 7), (0, 9)]


def test_attribute_types_are_lossless(store):
    store.load_text(
        "items",
        'id;in_stock;price;code;phone;since;"it\'s ""odd""";rowid\n'
        "1;TRUE;4,5;007;+4420;2024-01-31;1e5;1\n2;no;n/a;12;+4421;;2e5;2\n",
    )
    assert fetch_items(store, 'in_stock, price, code, phone, since, "it\'s ""odd""", rowid_2') == [
        (True, 4.5, "007", "+4420", date(2024, 1, 31), "1e5", 1),
        (False, None, "12", "+4421", None, "2e5", 2),
    ]


def test_later_file_updates_only_its_columns(file_store):
    file_store.load_text("items", "id,title,price,size\n1,Mug,4,38\n2,Cup,5,40\n")
    file_store.load_text("items", "id,Price,size,colour\n1,4.5,XL,red\n3,1,007,\n")
    assert fetch_items(file_store, "* EXCLUDE categories") == [
        ("1", "Mug", 4.5, "XL", "red"),
        ("2", "Cup", 5, "40", None),
        ("3", None, 1, "007", None),
    ]


def test_replace_restores_numeric_column_type(file_store):
    file_store.load_text("items", "id,price\n1,ask\n2,3\n")
    file_store.load_text("items", "id,price,new\n1,4.5,1\n", replace=True)
    assert fetch_items(file_store, "item_id, price, new") == [("1", 4.5, 1)]


def test_category_lists_are_joined(store):
    store.load("items", pa.table({"id": [1, 2], "genres": [["A", "B"], []], "sizes": [[1], [2, 3]]}))
    store.load_text("items", '{"id": 3, "genres": ["C", "D"]}\n')
    assert fetch_items(store, "categories, sizes") == [("A|B", [1]), (None, [2, 3]), ("C|D", None)]


def test_first_row_with_column_like_title_is_data(store):
    store.load_text("items", "A1,Book,Game\nA2,Lamp,Home\n")
    assert fetch_items(store) == [("A1", "Book", "Game"), ("A2", "Lamp", "Home")]


def test_corrupt_parquet_attribute_error(store):
    path = store.directory / "items.parquet"
    pq.write_table(pa.table({"id": [1, 2], "price": [3, 4]}), path, write_statistics=False)
    start = pq.read_metadata(path).row_group(0).column(1).dictionary_page_offset
    with path.open("rb+") as file:
        file.seek(start)
        file.write(b"\xff" * 9)
    with pytest.raises(InputError, match=r"items\.parquet"):
        store.load("items", path)


def test_movielens_genre_flags_become_categories(store):
    store.load_text("items", "1|Film (1995)|01-Jan-1995||url|0|1" + "|0" * 16 + "|1\n")
    assert fetch_items(store, "title, categories") == [("Film (1995)", "Action|Western")]


def test_totals_row_error(store):
    with pytest.raises(InputError, match=r"line 3.*totals"):
        store.load_text("items", "sku,title,price\nA1,Mug,4\nTotal,,4\n")


@pytest.mark.parametrize(
    ("content", "options", "expected_attributes"),
    [
        ("customer_id,sku,description\nann@example.com,PEN,Pen\n", {}, {}),
        ("id,Email,name,sku,product_name,city,UnitPrice\n9,ann@example.com,Ann,PEN,Pen,Oslo,2\n", {}, {"UnitPrice": 2}),
        ("InvoiceNo,sku,title,ship_to,total_price,brand\n9,PEN,Pen,Ann,8,Bic\n", {}, {"brand": "Bic"}),
        ("kunde,sku,title,ort\nann,PEN,Pen,Oslo\nbo,PEN,Pen,Oslo\nann,INK,Ink,Oslo\ncy,INK,Ink,Oslo\n", {}, {}),
        ("who,sku,title,stock\nann@example.com,PEN,Pen,3\n", {}, {"stock": 3}),
        ("Name,Email,Lineitem sku,description\n#1001,,PEN,Pen\n", {"item_col": "Lineitem sku"}, {}),
        ("ann@example.com,PEN,Pen\n", {"item_col": 2}, {}),
        ("sku,title,customer_rating,sort_order\nPEN,Pen,4,1\n", {}, {"customer_rating": 4, "sort_order": 1}),
    ],
)
def test_catalog_from_log_excludes_user_and_order_columns(store, content, options, expected_attributes):
    store.load_text("items", content, **options)
    assert store.db.fetch_records("FROM items LIMIT 1") == [
        {"item_id": "PEN", "title": "Pen", "categories": None, **expected_attributes}
    ]


@pytest.mark.parametrize("items_first", [False, True])
@pytest.mark.parametrize(("item", "warning_count"), [("007", 1), ("7", 0)])
def test_catalog_matching_no_event_warns(store, monkeypatch, items_first, item, warning_count):
    warnings = []
    monkeypatch.setattr(log, "warning", lambda *message: warnings.append(message))
    loads = [("clicks", "ann,7\n"), ("items", f"id,title\n{item},Pen\n")]
    for kind, content in loads[::-1] if items_first else loads:
        store.load_text(kind, content)
    assert len(warnings) == warning_count


def test_python_dict_file_error(store):
    with pytest.raises(InputError, match="Python dicts"):
        store.load_text("items", "{'asin': '007', 'title': 'Pen'}\n{'asin': '008', 'title': 'Ink'}\n")

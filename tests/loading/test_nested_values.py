"""Nested objects, and lists that are serialized as text."""

import json

import pandas as pd
import pyarrow as pa
import pytest

from itemcf_db.errors import InputError

SESSIONS = [
    {"session": 1, "events": [{"aid": 11, "ts": 1700000000000, "type": "clicks"}, {"aid": 12, "type": "carts"}]},
    {"session": 2, "events": []},
    {"session": 3, "events": [{"aid": 11, "ts": 1700000000000, "type": "orders"}]},
]


@pytest.fixture(params=["json_lines", "json_array", "arrow", "pandas"])
def create_source(request, store):
    def create(records):
        if request.param == "arrow":
            return pa.Table.from_pylist(records)
        if request.param == "pandas":
            return pd.DataFrame(records)
        return store.write_file(json.dumps(records) if request.param == "json_array" else format_json_lines(records))

    return create


def format_json_lines(records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


@pytest.mark.parametrize(
    "options", [{}, {"layout": "lists"}, {"item_col": "events.aid"}, {"item_col": "aid", "time_col": "events.ts"}]
)
def test_array_of_objects_gives_one_row_per_element(store, create_source, options):
    store.load("clicks", create_source(SESSIONS), **options)
    assert store.fetch_rows("clicks", "user_id, item_id, event, year(clicked_at)") == [
        ("1", "11", "clicks", 2023),
        ("1", "12", "carts", None),
        ("3", "11", "orders", 2023),
    ]


def test_nested_objects_give_dotted_columns(store, create_source):
    record = {"user": {"id": 7, "created_at": "2020-01-01"}, "product": {"id": "A", "weight": 500}, "meta": {"n": 2}}
    store.load("clicks", create_source([record]))
    store.load("clicks", create_source([record]), weight_col="meta.n", where='"meta.n" > 1', replace=True)
    assert store.fetch_rows("clicks", "user_id, item_id, weight, clicked_at") == [("7", "A", 2, None)]


def test_order_lines_keep_their_basket_and_quantity(store, create_source):
    lines = [{"id": 1, "sku": "A", "quantity": 2}, {"id": 2, "sku": "B", "quantity": 1}]
    store.load(
        "clicks", create_source([{"order_id": 5, "customer": {"id": 7}, "line_items": lines, "tax": [{"a": 1}]}])
    )
    assert store.fetch_rows("clicks", "user_id, item_id, weight, basket_id") == [("7", "A", 2, "5"), ("7", "B", 1, "5")]


def test_unrelated_array_does_not_multiply_rows(store, create_source):
    store.load("clicks", create_source([{"user": 1, "asin": "A", "similar": [{"asin": "B"}, {"asin": "C"}]}]))
    assert store.fetch_rows("clicks") == [("1", "A")]


def test_missing_item_error_lists_dotted_paths(store, create_source):
    source = create_source([{"user": 1, "seen": [{"what": "A"}]}])
    with pytest.raises(InputError, match=r"'seen\.what'.*item_col") as error:
        store.load("clicks", source)
    assert "layout=" not in str(error.value)
    store.load("clicks", source, item_col="seen.what")
    assert store.fetch_rows("clicks") == [("1", "A")]


@pytest.mark.parametrize("options", [{}, {"item_col": "item"}, {"layout": "lists"}, {"layout": "baskets"}])
@pytest.mark.parametrize("item", [{"x": 1}, [{"x": 1}]])
def test_object_is_never_an_id(store, create_source, item, options):
    with pytest.raises(InputError):
        store.load("clicks", create_source([{"user": 1, "item": item}]), **options)


def test_dict_in_dataframe_is_not_an_id(store):
    with pytest.raises(InputError, match="objects"):
        store.load("clicks", pd.DataFrame({"user": [1], "item": [{"x": 1}]}))


def test_dict_column_with_missing_rows_and_mixed_types_is_flattened(store):
    users = [{"id": 2**60 + 1}, None, {}, {"id": 7}]
    products = [{"id": 1}, {"id": 2}, {"id": 3}, {"id": "A", "tags": ["x"], "size": {}}]
    report = store.load("clicks", pd.DataFrame({"user": users, "product": products}))
    assert store.fetch_rows("clicks") == [(str(2**60 + 1), "1"), ("7", "A")]
    assert report.without_user == 2


@pytest.mark.parametrize(
    "dicts",
    [[{1: 2}], [{"a": 1, "A": 2}], [{"a": 1}, "text"], [{f"key{index}": 1} for index in range(300)]],
    ids=["integer key", "keys differing in case", "mixed with text", "too many keys"],
)
def test_dicts_that_fit_no_struct_stay_text(store, dicts):
    store.load("items", pd.DataFrame({"id": range(len(dicts)), "details": dicts}))
    assert sorted(store.fetch_column("items", "details")) == sorted(map(str, dicts))


def test_unused_column_of_empty_dicts_loads(store):
    assert store.load("clicks", pd.DataFrame({"user": [1], "item": [2], "details": [{}]})).loaded == 1


def test_json_array_is_not_an_id(store):
    with pytest.raises(InputError, match="several values"):
        store.load_text("clicks", '{"user": 1, "item": [2, 3]}\n')


def test_late_object_is_a_bad_row(store):
    with pytest.raises(InputError, match=r"line 401.*is an object"):
        store.load_text("clicks", '{"user": 1, "item": 2}\n' * 400 + '{"user": 1, "item": {"id": 2}}\n')


def test_bad_rows_of_unnested_json_have_line_numbers(store):
    content = format_json_lines(SESSIONS) + '\n{"session": 4, "events": [{"ts": 1}]}\n{"session": 5, "eve\n'
    assert store.load_text("clicks", content, skip_bad_rows=True).loaded == 3
    assert store.fetch_column("bad_rows", "line") == [5, 6]


def test_nested_key_that_first_appears_late(store):
    row = '{"user": 1, "items": [{"sku": "A"%s}]}\n'
    store.load_text("clicks", row % "" * 400 + row % ', "qty": -1')
    assert store.fetch_column("clicks", "weight")[-2:] == [1, -1]


def test_catalog_keeps_objects_as_attributes(store):
    store.load_text("items", '{"id": 1, "title": "Pen", "brand": {"name": "Bic", "id": 4}}\n')
    assert store.fetch_rows("items") == [("1", "Pen", None, '{"name":"Bic","id":4}')]


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("categories", ["Restaurants, Pizza", "Bars", None], ["Restaurants|Pizza", "Bars", None]),
        ("genre", ["Action,Drama"], ["Action|Drama"]),
        ("tags", ["a; b, c;"], ["a|b, c"]),
        ("categories", ["Food, Books (new, used)"], ["Food|Books (new, used)"]),
        ("categories", ["{gifts,mugs}", '{"a, b",NULL,"c \\"d\\""}', "{}"], ["gifts|mugs", 'a, b|c "d"', None]),
        ("categories", ["{'80s,'90s}"], ["'80s|'90s"]),
        ("genres", ["['A', \"Children's\"]", '["caf\\u00e9"]', "[]"], ["A|Children's", "café", None]),
        ("categories", ["Food, Drink|Gifts", "Cups, Mugs"], ["Food, Drink|Gifts", "Cups, Mugs"]),
        ("category", ["Food, Beverages & Tobacco"], ["Food, Beverages & Tobacco"]),
        ("category", ["Over 1,000 pieces"], ["Over 1,000 pieces"]),
        ("genres", ["[{'id': 1, 'name': 'A'}]"], ["[{'id': 1, 'name': 'A'}]"]),
    ],
)
@pytest.mark.parametrize("as_file", [False, True])
def test_categories_serialized_as_text(store, name, values, expected, as_file):
    frame = pd.DataFrame({"id": range(len(values)), name: values})
    store.load("items", store.write_file(frame.to_csv(index=False)) if as_file else frame)
    assert [value for _, value in sorted(store.fetch_rows("items", "item_id, categories"))] == expected


@pytest.mark.parametrize("create_source", ["json_lines", "json_array", "arrow"], indirect=True)
def test_element_of_a_real_list_is_not_split(store, create_source):
    store.load("items", create_source([{"id": 1, "categories": ["Cups, Mugs"]}]))
    assert store.fetch_column("items", "categories") == ["Cups, Mugs"]


def test_postgres_attributes(store):
    header = "id,title,in_stock,colors,size,gender,note"
    store.load_text("items", f'{header}\n1,"Cup, red",t,"{{red,blue}}",T,f,[old]\n2,Mug,f,{{}},F,f,\n')
    assert sorted(store.fetch_rows("items", "title, in_stock, colors, size, gender, note")) == [
        ("Cup, red", True, "red|blue", "T", "f", "[old]"),
        ("Mug", False, None, "F", "f", None),
    ]


@pytest.mark.parametrize("cell", ["{a,b}", "['a', 'b']"])
def test_array_literal_of_ids_needs_the_lists_layout(store, cell):
    content = f'user,item\n1,"{cell}"\n'
    with pytest.raises(InputError, match="several values"):
        store.load_text("clicks", content)
    store.load_text("clicks", content, layout="lists")
    assert store.fetch_rows("clicks") == [("1", "a"), ("1", "b")]


def test_item_path_selects_among_several_arrays(store, create_source):
    source = create_source([{"user": 1, "views": [{"sku": "A"}], "buys": [{"sku": "B"}]}])
    with pytest.raises(InputError, match=r"item_col.*'buys\.sku'"):
        store.load("clicks", source)
    store.load("clicks", source, item_col="buys.sku")
    assert store.fetch_rows("clicks") == [("1", "B")]

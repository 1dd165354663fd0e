"""`match` compares values in the type of their column."""

import re
from datetime import date

import pytest

from itemcf_db import OptionError, QueryError, Recommender
from itemcf_db.database.quoting import quote_literal
from itemcf_db.options.rules import ItemRules
from tests.helpers.events import ENGINES

COLUMNS = {  # The type, and the values of items A and B. C has NULLs, and D is not in the catalog.
    "in_stock": ("BOOLEAN", "true", "false"),
    "added": ("TIMESTAMP", "2024-01-01", "2024-01-01 10:30:00"),
    "zoned": ("TIMESTAMPTZ", "2024-01-01 00:00:00+00", "2024-01-02 00:00:00+00"),
    "day": ("DATE", "2024-01-01", "2024-01-02"),
    "size": ("INTEGER", "1", "2"),
    "barcode": ("BIGINT", "9007199254740992", "9007199254740993"),
    "price": ("DECIMAL(6, 2)", "9.9", "10"),
    "mass": ("FLOAT", "0.1", "2"),
    "code": ("VARCHAR", "007 | x", "7"),
    "color": ("ENUM('red', 'blue')", "red", "blue"),
    'Maker\'s "Name"': ("VARCHAR", "it's", "{}"),
}


@pytest.fixture(scope="module")
def recommender():
    with Recommender() as instance:
        statements = [
            "INSERT INTO clicks (user_id, item_id) SELECT 'u', unnest(['A', 'B', 'C', 'D'])",
            "INSERT INTO items (item_id) VALUES ('A'), ('B'), ('C')",
        ]
        instance.sql(";".join(statements), write=True)
        for name, (column_type, *values) in COLUMNS.items():
            column = '"' + name.replace('"', '""') + '"'
            instance.sql(f"ALTER TABLE items ADD {column} {column_type}", write=True)
            for item, value in zip("AB", values, strict=True):
                instance.sql(f"UPDATE items SET {column} = ? WHERE item_id = ?", [value, item], write=True)
        instance.build(similarity="cosine")
        yield instance


@pytest.mark.slow
@pytest.mark.parametrize(
    ("column", "value", "expected"),
    [
        ("in_stock", 1, "A"),
        ("in_stock", False, "B"),
        ("IN_STOCK", "yes|0", "AB"),
        ("added", date(2024, 1, 1), "A"),
        ("added", "2024-01-01T10:30", "B"),
        ("added", "2024-01-01T11:30:00+01:00", "B"),
        ("zoned", "2024-01-01T01:00:00+01:00", "A"),
        ("day", "2024-01-02 00:00:00", "B"),
        ("day", "2024-01-02 10:00:00", ""),
        ("size", "02", "B"),
        ("size", "1.0", "A"),
        ("size", 1.5, ""),
        ("size", 10**12, ""),
        ("barcode", 9007199254740993, "B"),
        ("price", "9.900", "A"),
        ("price", 9.999, ""),
        ("mass", 0.1, "A"),
        ("code", 7, "B"),
        ("code", "x", "A"),
        ("code", "X", ""),
        ("color", "blue|green", "B"),
        ('Maker\'s "Name"', "it's|{}", "AB"),
        ("item_id", "B|D", "BD"),
        ("code!=", "x", "BCD"),
        ("size !=", "1|2", "CD"),
        ("size<", 2, "A"),
        ("size<=", 2, "AB"),
        ("size<=", 1.5, "A"),
        ("size>", 1.5, "B"),
        ("size>=", 1.2, "B"),
        ("size<", 10**12, "AB"),
        ("size>", 10**12, ""),
        ("size>", -(10**12), "AB"),
        ("barcode>", 9007199254740992, "B"),
        ("price<", 10, "A"),
        ("price>", 9.999, "B"),
        ("mass<=", 0.1, "A"),
        ("day<", "2024-01-02 10:00:00", "AB"),
        ("added>=", "2024-01-01T11:30:00+01:00", "B"),
        ("color>", "red", "B"),
        ('Maker\'s "Name">', "j') OR true --", "B"),
    ],
)
def test_match_compares_in_column_type(recommender, column, value, expected):
    for engine in ENGINES:
        assert "".join(recommender.recommend("new", match={column: value}, engine=engine)["item_id"]) == expected
    rows = recommender.sql(f"FROM recommend('new', match := {quote_literal({column: str(value)})})")
    assert "".join(rows["item_id"]) == expected


@pytest.mark.parametrize(("column", "value"), [("in_stock", "maybe"), ("added", "01/02/2024"), ("size", "1|large")])
def test_invalid_value_names_column_and_type(recommender, column, value):
    message = f"{COLUMNS[column][0]} for the column '{column}'; got '{value.split('|')[-1]}'"
    for engine in ENGINES:
        with pytest.raises(OptionError, match=message):
            recommender.recommend("new", match={column: value}, engine=engine)
    with pytest.raises(QueryError, match=message):
        recommender.sql(f"FROM recommend('new', match := {quote_literal({column: value})})")


def test_conditions_split_at_first_operator(recommender):
    assert recommender.recommend("new", match=["price >= 9.9", "price<10", "code!=<=7"])["item_id"].tolist() == ["A"]


def test_command_line_keeps_operators():
    rules = ItemRules(match=["price<5", "size>=2", "brand=a=b"])
    assert rules.format_command_line() == "--match 'price<5' --match 'size>=2' --match brand=a=b"


@pytest.mark.parametrize(("column", "value"), [("size", "large"), ("size", "1|2"), ("size", "nan"), ("color", "green")])
def test_invalid_bound_error(recommender, column, value):
    message = f"for the column '{column}'; got"
    with pytest.raises(OptionError, match=message):
        recommender.recommend("new", match=f"{column}<{value}")
    with pytest.raises(QueryError, match=message):
        recommender.sql(f"FROM recommend('new', match := {quote_literal({f'{column}<': value})})")


def test_sql_match_takes_lists_and_rejects_null(recommender):
    assert recommender.sql("FROM recommend('new', match := MAP {'size': [2, 3]})")["item_id"].tolist() == ["B"]
    with pytest.raises(QueryError, match="must not be NULL"):
        recommender.sql("FROM recommend('new', match := MAP {'size': NULL})")


@pytest.mark.parametrize("argument", ["match := MAP {'item_id': 'A|B'}", "exclude_items := ['A', 'B']"])
def test_values_are_joined_and_not_scanned_per_item(recommender, argument):
    plan = recommender.sql(f"EXPLAIN (FORMAT json) FROM recommend('new', {argument})").iloc[0, 1]
    assert not re.search(r"contains\(|list_bool_or|NESTED_LOOP_JOIN\W+[^}]*item_id", plan)

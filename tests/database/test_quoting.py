"""Template strings render as SQL in which every interpolated value is quoted."""

from datetime import datetime, timedelta
from pathlib import Path

import duckdb
import pytest

from itemcf_db.database.quoting import Sql, format_named_arguments, join_sql, render_sql


def fetch_value(statement):
    ((value,),) = duckdb.connect().execute(render_sql(statement)).fetchall()
    return value


@pytest.mark.parametrize(
    "value",
    [
        *(None, True, -7, 0.1, float("inf")),
        *("", "it's", "'; DROP TABLE clicks; --", "a\0b", "{braces} \\"),
        *(datetime(2024, 2, 29, 1, 2, 3, 4), timedelta(hours=1, microseconds=1), ["a'", None], {"it's": 1}),
    ],
    ids=repr,
)
def test_literal_round_trips(value):
    assert fetch_value(t"SELECT {value}") == value


def test_path_renders_as_string_literal():
    assert render_sql(t"{Path("it's.csv")}") == "'it''s.csv'"


def test_identifier_escapes_double_quotes():
    name = 'a "b"; c'
    assert duckdb.connect().sql(render_sql(t"SELECT 1 AS {name:id}")).columns == [name]


def test_nested_template_and_sql_are_inserted_unquoted():
    table = Sql("clicks")
    condition = t"user_id = {"o'neil"}"
    assert render_sql(t"FROM {table} WHERE {condition}") == "FROM clicks WHERE user_id = 'o''neil'"


def test_format_spec_overrides_type():
    assert render_sql(t"{Sql('clicks'):literal}, {'count(*)':sql}") == "'clicks', count(*)"


def test_string_operation_on_sql_is_quoted_again():
    assert render_sql(t"{Sql('a') + 'b'}") == "'ab'"


def test_join_sql_accepts_templates_and_strings():
    assert render_sql(t"{join_sql(', ', [t'{"a"}', 'b'])}") == "'a', b"


def test_named_arguments_are_literals():
    assert format_named_arguments({"n": 3, "source": Sql("cf_pairs")}) == """"n" := 3, "source" := 'cf_pairs'"""


@pytest.mark.parametrize("statement", [t"{object()}", t"{1:id}", t"{1:sql}", t"{1.5:.1f}"], ids=range(4))
def test_unsupported_value_or_format_error(statement):
    with pytest.raises(TypeError):
        render_sql(statement)

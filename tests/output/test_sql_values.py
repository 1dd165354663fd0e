"""`sql` prints each type as DuckDB does."""

import csv
import io
import json

import duckdb
import pytest

from itemcf_db.cli import printing
from itemcf_db.cli.options import OutputOptions
from itemcf_db.output.plain_rows import Table

TEXT_VALUES = [
    "INTERVAL 1 MONTH",
    "INTERVAL '-1 year -2 days'",
    "'infinity'::TIMESTAMP",
    "'-infinity'::DATE",
    "DATE '12000-01-01'",
    "TIMESTAMP '2024-01-01 00:00:00.5'",
    "TIMESTAMP_NS '2024-01-01 00:00:00.123456789'",
    "TIME '24:00:00'",
    "TIMETZ '01:02:03+04'",
    r"'a\xFF'::BLOB",
    "'101'::BIT",
    "'00000000-0000-0000-0000-000000000001'::UUID",
]
JSON_BY_EXPRESSION = {
    "true": "true",
    "12345678901234567890.123456789": "12345678901234567890.123456789",
    "0::DECIMAL(20, 10)": "0.0000000000",
    "-0.5::DECIMAL(2, 2)": "-0.50",
    "170141183460469231731687303715884105727": "170141183460469231731687303715884105727",
    "(repeat('9', 50))::BIGNUM": "9" * 50,
    "[INTERVAL 1 MONTH, NULL]": '["1 month",null]',
    "[12345678901234567890.123456789]": "[12345678901234567890.123456789]",
    "[true]::BOOLEAN[1]": "[true]",
    "['nan'::DOUBLE, '-inf'::DOUBLE]": "[null,null]",
    "{a: 'NaN \"Infinity', b: ['infinity'::DATE]}": r'{"a":"NaN \"Infinity","b":["infinity"]}',
    "MAP {DATE '2024-01-01': [TIMESTAMPTZ '2024-01-01 01:00+01']}": '{"2024-01-01":["2024-01-01 00:00:00+00"]}',
    "(1, 'a')": '[1,"a"]',
    "'{\"a\": 1}'::JSON": '{"a":1}',
}


def cast_to_text(expression):
    return duckdb.connect().execute(f"SET TimeZone = 'UTC'; SELECT ({expression})::VARCHAR").fetchall()[0][0]


@pytest.mark.slow
@pytest.mark.parametrize("expression", [*TEXT_VALUES, *JSON_BY_EXPRESSION])
def test_value_prints_as_in_duckdb(cli, small, expression):
    expected_text = cast_to_text(expression)
    statement = f"SELECT {expression} AS v, 1 AS n UNION ALL SELECT NULL, 2 ORDER BY n"
    table, csv_text, json_text = (
        cli("sql", statement, "--format", name).assert_success().out for name in ("table", "csv", "json")
    )
    assert table.splitlines()[2].removesuffix("1").strip() == expected_text
    assert list(csv.reader(io.StringIO(csv_text))) == [["v", "n"], [expected_text, "1"], ["", "2"]]
    expected_json = JSON_BY_EXPRESSION.get(expression, json.dumps(expected_text))
    assert json_text == f'[{{"v": {expected_json}, "n": 1}},\n {{"v": null, "n": 2}}]\n'


def test_every_duckdb_type_gives_valid_json(cli, small):
    statement = "FROM test_all_types()"
    rows = json.loads(cli("sql", statement, "--format", "json").assert_success().out, parse_constant=pytest.fail)
    assert [list(row) for row in rows] == [duckdb.sql(statement).columns] * 3
    assert set(rows[2].values()) == {None}


def test_csv_quotes_carriage_return_and_guards_formulas_of_any_type(cli, small):
    statement = "SELECT 'a' || chr(13) || 'b' AS a, '=1'::ENUM('=1') AS b, union_value(t := '=1') AS c"
    assert cli("sql", statement, "--format", "csv").assert_success().out == "a,b,c\n\"a\rb\",'=1,'=1\n"


@pytest.mark.parametrize(("round_floats", "expected"), [(True, "0.1235"), (False, "0.123456789")])
def test_table_rounds_floats_only_on_request(capsys, round_floats, expected):
    printing.print_rows(Table(["v"], [(0.123456789,)]), OutputOptions(), round_floats=round_floats)
    assert capsys.readouterr().out.split()[-1] == expected

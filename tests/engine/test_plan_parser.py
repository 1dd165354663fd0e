"""The expression that the plan parser returns for a query has the value that DuckDB computes for it."""

import json
import random
import re
from types import SimpleNamespace

import duckdb
import numpy as np
import pytest

from itemcf_db.database.executor import Database
from itemcf_db.engine.expression import Call, Column, Sum, evaluate_expression, transpose_expression
from itemcf_db.engine.plan_parser import ID, UnsupportedQueryError, parse_aggregation

ROLES = {
    "i": Column("row", ID),
    "j": Column("col", ID),
    "n": Column("row", "n"),
    "m": Column("col", "n"),
    "x": Column("left", "x"),
    "y": Column("right", "x"),
}
GROUP_COUNT = 12


@pytest.fixture(scope="module")
def db():
    """Group g of `joined` has g rows."""
    database = Database(duckdb.connect())
    database.execute(t"""
        CREATE TABLE joined AS
        SELECT g::VARCHAR AS i, 'j' AS j, (g % 7 + 1)::DOUBLE AS n, (g % 4 * 3 + 1)::DOUBLE AS m,
            (r % 5 + 1)::DOUBLE AS x, (r * g % 3 + 1)::DOUBLE AS y
        FROM range(1, {GROUP_COUNT + 1}) AS groups (g), range(g) AS entries (r)
    """)
    yield database
    database.close()


def evaluate_on_group(expression, group):
    if isinstance(expression, Sum):
        return np.broadcast_to(evaluate_expression(expression.term, group.get), len(group[ROLES["x"]])).sum()
    if isinstance(expression, Call):
        operand_values = {
            Column("fixed", str(index)): evaluate_on_group(operand, group)
            for index, operand in enumerate(expression.operands)
        }
        return evaluate_expression(Call(expression.operator, tuple(operand_values)), operand_values.get)
    return evaluate_expression(expression, lambda column: group[column][0])


def build_grouped_query(formula):
    return t"SELECT {formula:sql} FROM joined GROUP BY i, j, n, m"


def assert_matches_duckdb(db, formula):
    (expression,) = parse_aggregation(db, build_grouped_query(formula), "joined", ROLES).outputs
    data = db.fetch_arrays("FROM joined")
    groups = [
        {role: data[name][data["i"] == str(g)] for name, role in ROLES.items()} for g in range(1, GROUP_COUNT + 1)
    ]
    expected = [float(value) for (value,) in db.fetch_rows(t"{build_grouped_query(formula)} ORDER BY i::INT")]
    assert [float(evaluate_on_group(expression, group)) for group in groups] == pytest.approx(expected, 1e-12, 1e-12), (
        formula
    )


@pytest.mark.parametrize(
    "formula",
    [
        "count(*) * 0.1 <= 0.3",
        "count(*) * 0.1 + 0.2 = 0.3",
        "0.1 + 0.2 = 0.3",
        "floor(count(*) * 0.7 + 0.1 * 3)",
        "ceil(count(*) * 1.1 - 0.3)",
        "sum(0.1) = 0.3",
        "sum(CASE WHEN x > 1 THEN 0.1 ELSE 0.05 END) >= 0.35",
        "avg(CASE WHEN x > 1 THEN 0.1 ELSE 2 END)",
        "greatest(count(*) * 0.25, 1, 1.125)",
        "count(*) * 0.1 * n <= 0.3 * n",
        "n * 0.1 * m * 10 = n * m",
        "n * 0.12345678901234567890123 + n / 100000000000000000000",
        "count(*) / 2 + count(*) FILTER (x > y)::INTEGER",
        "n * 0.1::FLOAT",
        "log(2, n) + log(m)",
    ],
)
def test_parsed_formula_matches_duckdb(db, formula):
    assert_matches_duckdb(db, formula)


def generate_formula(rng, depth, leaves):
    if not depth:
        return rng.choice([*leaves, *leaves, "0.1", "0.3", "0.25", "1.1", "2", "3", "0.5e0"])
    a, b, c = (generate_formula(rng, rng.randrange(depth), leaves) for _ in range(3))
    comparison = rng.choice(["<", "<=", "=", "<>", ">", ">="])
    return rng.choice(
        [
            *(f"({a} {operator} {b})" for operator in "+-**"),
            f"({a} / (abs({b}) + 1))",
            f"{rng.choice(['floor', 'ceil', 'abs', '-', 'sign'])}({a})",
            f"{rng.choice(['least', 'greatest'])}({a}, {b})",
            f"CASE WHEN {a} {comparison} {b} THEN {c} ELSE {a} END",
            f"CASE WHEN NOT {a} {comparison} {b} OR {b} BETWEEN {c} AND 3 THEN 1 ELSE 0.5 END",
        ]
    )


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_random_formulas_match_duckdb(db, seed):
    rng = random.Random(seed)
    unsupported_count = 0
    for _ in range(60):
        term = generate_formula(rng, 2, ["x", "y", "n"])
        exact_sums = ["count(*)", "sum(x * y)", f"sum(CASE WHEN {term} > 1 THEN 0.1 ELSE 0.25 END)"]
        try:
            assert_matches_duckdb(db, f"{generate_formula(rng, 4, [*exact_sums, 'n', 'm'])} + avg({term})")
        except UnsupportedQueryError as reason:
            assert "decimals" in str(reason)
            unsupported_count += 1
    assert unsupported_count < 6


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("count(*) * 0.3333333333333333 < 1", "decimals"),
        ("count(*) + 9007199254740993", "digits"),
        ("count(*) * 0.1::FLOAT", "FLOAT"),
        ("(count(*) * 0.25)::INTEGER", "casts DECIMAL to INTEGER"),
        ("try_cast(count(*) * 100 AS TINYINT)", "casts BIGINT to TINYINT"),
        ("count(*) % 2", "%"),
        ("count(DISTINCT x)", "plain sum"),
        ("sum(x) FILTER (y > 1)", "FILTER"),
        ("CASE WHEN n > 1 THEN 1 END", "NULL"),
        ("length(i)", "an id"),
    ],
)
def test_unsupported_formula_error(db, formula, cause):
    with pytest.raises(UnsupportedQueryError, match=cause):
        parse_aggregation(db, build_grouped_query(formula), "joined", ROLES)


def test_parse_query_without_group_by(db):
    aggregation = parse_aggregation(db, "SELECT x * 0.5, 0.25 FROM joined WHERE y > 1", "joined", ROLES)
    row = {ROLES["x"]: 3, ROLES["y"]: 1}
    assert not aggregation.is_grouped
    assert [evaluate_expression(expression, row.get) for expression in (*aggregation.outputs, aggregation.where)] == [
        1.5,
        0.25,
        0,
    ]


def test_only_symmetric_formula_equals_its_transpose(db):
    symmetric, asymmetric = parse_aggregation(
        db, build_grouped_query("sum(x * 2 * y) / (n * m), sum(x) / n"), "joined", ROLES
    ).outputs
    assert transpose_expression(symmetric) == symmetric
    assert transpose_expression(asymmetric) != asymmetric


def test_renamed_plan_key_is_ignored_or_rejected(db, monkeypatch):
    query = """
        SELECT sum(CASE WHEN x > 1 AND y < 3 THEN 0.5 ELSE y END) / count(*) FILTER (x > 2), count(*) * 0.1
        FROM joined WHERE x <> y GROUP BY i, j HAVING count(*) > 1
    """
    plans = []

    def parse_with_renamed_key(key):
        def loads(plan):
            plans.append(plan)
            return json.loads(plan.replace(f'"{key}":', '"renamed":'))

        monkeypatch.setattr("itemcf_db.engine.plan_parser.json", SimpleNamespace(loads=loads))
        try:
            return parse_aggregation(db, query, "joined", ROLES)
        except UnsupportedQueryError:
            return None

    expected = parse_with_renamed_key("nothing")
    assert {parse_with_renamed_key(key) for key in set(re.findall(r'"(\w+)":', plans[0]))} == {expected, None}

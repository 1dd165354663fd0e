import io

import pytest

from tests.helpers.cli import digest_tables, run_query


@pytest.mark.slow
@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM clicks",
        "CREATE TABLE mine (id INTEGER)",
        "DROP VIEW neighbors",
        "ALTER TABLE items ADD price DOUBLE",
        "SELECT 1; UPDATE clicks SET weight = 2",
        "COMMIT; DELETE FROM clicks",
        "COPY clicks TO 'out.csv'",
        "EXPLAIN ANALYSE/**/COPY clicks TO 'out.csv'",
        "WITH written AS (COPY clicks TO 'out.csv') FROM written",
        "EXPORT DATABASE 'out'",
        "ATTACH 'other.duckdb' (READ_WRITE)",
    ],
)
def test_write_statement_requires_write_flag(cli, small, tmp_path, statement):
    before = digest_tables(small)
    cli("sql", statement).assert_error("--write")
    assert digest_tables(small) == before
    assert list(tmp_path.iterdir()) == [small]


@pytest.mark.parametrize(
    ("statement", "records"),
    [
        ("SELECT 'copy this to that' AS copy -- copy to", [{"copy": "copy this to that"}]),
        ("CREATE TEMP TABLE t AS SELECT 1 AS a; FROM t", [{"a": 1}]),
        ("PIVOT (SELECT 'x' AS a) ON a USING count(*)", [{"x": 1}]),
        ("SELECT 1 AS a, 2 AS a", [{"a": 1, "a_1": 2}]),
        ("SELECT 'nan'::DOUBLE AS a, 0.1::FLOAT AS b, [1.5] AS c", [{"a": None, "b": 0.1, "c": [1.5]}]),
        ("SELECT TIMESTAMPTZ '2024-01-01 01:00+01' AS t", [{"t": "2024-01-01 00:00:00+00"}]),
        ("SELECT 1 WHERE false", []),
    ],
)
def test_read_statement_needs_no_flag(cli, small, statement, records):
    assert cli("sql", statement, "--format", "json").records() == records


def test_query_plan_from_stdin_prints_as_lines(cli, small, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("EXPLAIN FROM clicks"))
    plan = cli("sql", "-").assert_success().out
    assert "clicks" in plan and "\\n" not in plan


@pytest.mark.slow
def test_write_statements_are_stored(cli, small, tmp_path):
    for statement in (
        "CREATE TABLE mine (id INTEGER)",
        "INSERT INTO mine VALUES (1), (2); UPDATE mine SET id = id * 10",
        "INSERT INTO mine VALUES (3); CHECKPOINT",
        "BEGIN; DELETE FROM mine WHERE id = 10; COMMIT",
        "COPY (FROM mine ORDER BY id) TO 'mine.csv'",
    ):
        cli("sql", "--write", statement).assert_success()
    assert (tmp_path / "mine.csv").read_text() == "id\n3\n20\n"


def test_multiple_statements_are_atomic(cli, small):
    cli("sql", "--write", "DELETE FROM clicks; CALL pragma_version(); SELECT error('no')").assert_error("no")
    assert "no COMMIT" in cli("sql", "--write", "BEGIN; DELETE FROM clicks").err
    assert run_query(small, "SELECT count(*) FROM clicks") == [(9,)]

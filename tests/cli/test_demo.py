import shlex
from pathlib import Path

import pytest

from tests.helpers.cli import run_query

pytestmark = pytest.mark.slow


def test_demo_is_repeatable_and_its_suggestions_run(cli):
    first = cli("demo").assert_success()
    assert "synthetic" in first.err and "plain model" in first.err
    second = cli("demo", "--format", "json")
    assert [row["title"] in first.out for row in second.records()] == [True] * 10
    assert run_query("itemcf.duckdb", "SELECT count(*) = count(DISTINCT (user_id, item_id)) FROM ratings") == [(True,)]
    cli("build").assert_success()
    recommendations = cli("recommend", "--user", 42, "--why", "--format", "json").records()
    assert recommendations == second.records()
    suggestions = [shlex.split(line)[1:] for line in first.err.partition("Try next:\n")[2].splitlines()]
    assert len(suggestions) > 2
    for arguments in suggestions:
        cli(*arguments, *(["--trials", 1] if arguments == ["tune"] else [])).assert_success()


def test_demo_refuses_database_with_user_data(cli, small):
    run_query("own.duckdb", "CREATE TABLE orders AS SELECT 1 AS id", write=True)
    cli("sql", "--write", "CREATE TABLE orders AS SELECT 1 AS id", "--db", "adopted.duckdb").assert_success()
    for path in (small, Path("own.duckdb"), Path("adopted.duckdb")):
        before = path.read_bytes()
        cli("demo", "--db", path).assert_error("--db demo.duckdb")
        assert path.read_bytes() == before

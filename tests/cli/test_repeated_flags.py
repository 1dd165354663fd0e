"""A flag that takes one value refuses two."""

import pytest


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("similar --item A --item B", "--item takes one value; got 'A' and 'B'"),
        ("recommend --user u1 -n 1 --n=2", "-n takes one value"),
        ("build --k 5 --k 6", "--k takes one value"),
        ("build --check --no-check", "either --check or --no-check"),
        ("build --no-backfill --backfill", "either --backfill or --no-backfill"),
        ("build --param shrink=1 --param shrink=2", "give shrink only one value"),
        ("info --db itemcf.duckdb --db other.duckdb", "--db takes one value"),
        ("load clicks log.csv --user-col a --user-col b", "--user-col takes one value"),
    ],
)
def test_conflicting_values_are_refused(cli, small, command, expected):
    cli(*command.split()).assert_error(expected)


def test_equal_values_and_repeatable_flags_are_accepted(cli, small):
    assert (
        cli("similar", "--item", "A", "--item", "A").assert_success().out
        == cli("similar", "--item", "A").assert_success().out
    )
    records = cli("recommend", "--item", "A", "--item", "B", "--format", "json").records()
    assert {row["item_id"] for row in records} == {"C", "D", "E"}


@pytest.mark.slow
def test_collapsed_build_exits_nonzero_without_no_check(cli, small):
    cli("sql", "--write", "DELETE FROM clicks WHERE user_id <> 'u1'").assert_success()
    cli("build").assert_error("collapsed", "--no-check")
    cli("build", "--no-check").assert_success()

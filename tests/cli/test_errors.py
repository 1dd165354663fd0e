"""A mistake gets one message and a non-zero exit, and changes nothing."""

import shlex
from pathlib import Path

import pytest

from itemcf_db import Recommender
from tests.helpers.cli import SMALL_CLICKS, digest_tables

COMMANDS_NEEDING_MODEL = [
    "recommend --user u1",
    "similar --item A",
    "predict --user u1 --item C",
    "explain --user u1 --item C",
    "audience --item C",
    "score --pairs pairs.csv",
    "export recommendations out.csv",
    "report out.html",
    "serve --port 0",
]
COMMANDS_NEEDING_EVENTS = [*COMMANDS_NEEDING_MODEL, "build", "evaluate", "tune"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("bild", "build"),
        ("build --nonsense", "--nonsense"),
        ("build --k 0", "--k"),
        ("build --k 1000000000", "100,000"),
        ("build --similarity cosin", "cosine"),
        ("build --param nonsense=1", "nonsense"),
        ("build --value rating", "only clicks"),
        ("build --half-life 3h", "require timestamps"),
        ("build --memory-limit lots", "4GB"),
        ("build --memory-limit 1KB", "10MB"),
        ("build --engine sql --scheduler tcp://127.0.0.1:1", "--engine sql"),
        ("build --log-file itemcf.duckdb", "names the database"),
        ("build --log-file missing/run.log", "Cannot write the log"),
        ("recommend --popularity-scale -1", "--popularity-scale"),
        ("similar", "--user ID"),
        ("recommend --user ''", "empty"),
        ("recommend --user \udcff", "--user"),
        ("recommend --user u1 -n many", "a valid int"),
        ("recommend --user u1 -n 1000000000", "10,000"),
        ("recommend --user u1 --format xml", "table, csv, json"),
        ("recommend --user u1 --where in_stock", "in_stock"),
        ("recommend --user u1 --where \udcff", "--where"),
        ("recommend --user u1 --max-per brand=1", "brand"),
        ("similar --user u1", "--by user"),
        ("predict --pairs missing.csv", "missing.csv"),
        ("load clicks", "Name a file"),
        ("load views bad.csv", "ratings, clicks, items"),
        ("load clicks missing.csv", "missing.csv"),
        ("load ratings bad.csv", "line 3"),
        ("export lists out.csv", "recommendations"),
        ("export recommendations out.xls", ".parquet"),
        ("export recommendations missing/out.csv", "directory"),
        ("export recommendations out.csv -n 1000000000", "10,000"),
        ("export recommendations out.csv --users missing.csv", "missing.csv"),
        ("export submission out.csv", "exactly 5"),
        ("evaluate --split last --folds 3", "--folds"),
        ("report out.pdf", ".html"),
        ("serve --port 70000", "--port"),
        ("serve --port 0 --where nonsense", "nonsense"),
        ("sql 'SELEC 1'", "syntax"),
        ("sql ';'", "Give a query"),
        ("sql \udcff", "QUERY"),
        ("forget", "--user"),
        ("info --db ~nobody-of-that-name/a", "Cannot use the path"),
        (f"info --db {'x' * 300}", "too long"),
    ],
    ids=lambda value: ascii(value)[:50],
)
def test_invalid_command_reports_cause_and_changes_nothing(cli, small, tmp_path, line, cause):
    Path("bad.csv").write_text("user,item,rating\nu1,A,4\nu1,B,good\n")
    before = digest_tables(small)
    cli(*shlex.split(line)).assert_error(cause)
    assert digest_tables(small) == before
    assert {path.name for path in tmp_path.iterdir()} == {"bad.csv", "itemcf.duckdb"}


@pytest.mark.parametrize("line", [*COMMANDS_NEEDING_EVENTS, "info", "sql 'SELECT 1'", "forget --user 1"])
def test_missing_database_error(cli, tmp_path, line):
    cli(*shlex.split(line)).assert_error("itemcf-db load", "itemcf-db demo")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_missing_events_and_missing_model_errors(cli):
    Recommender("itemcf.duckdb").close()
    for line in COMMANDS_NEEDING_EVENTS:
        cli(*line.split()).assert_error("itemcf-db load")
    Path("clicks.csv").write_text(SMALL_CLICKS)
    cli("load", "clicks", "clicks.csv").assert_success()
    for line in COMMANDS_NEEDING_MODEL:
        cli(*line.split()).assert_error("itemcf-db build")


def test_failed_first_load_leaves_no_file(cli, tmp_path):
    cli("load", "clicks", "missing.csv").assert_error("missing.csv")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_memory_limit_error_has_estimate(cli, large):
    before = digest_tables(large)
    cli("build", "--k", 2000, "--engine", "compiled", "--memory-limit", "40MB").assert_error(
        "needs about", "--memory-limit"
    )
    cli("build", "--similarity", "ease", "--memory-limit", "60MB").assert_error("needs about", "--memory-limit")
    assert digest_tables(large) == before

"""Ids, titles and column names stay text, wherever they go."""

import csv
import io
import json
from pathlib import Path

import pandas as pd
import pytest

from itemcf_db import Recommender

IDS = ["=1+1", "'); DROP TABLE clicks; --", 'a"b,c', "[red]<b>{0}%s", "x\x1b[2Jy", "a\rb\nc", "\u202eevil", "-5", "@x"]
COLUMN = 'it\'s "odd"; --'
USER = "o'brien\"; --"


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    path = tmp_path_factory.mktemp("hostile") / "hostile.duckdb"
    with Recommender(path) as recommender:
        recommender.load_clicks(pd.DataFrame({"user": [USER, "all", *["all"] * len(IDS)], "item": ["A", "A", *IDS]}))
        recommender.load_items(pd.DataFrame({"item_id": IDS, "title": IDS, COLUMN: "same"}))
        recommender.build()
    return path


@pytest.fixture
def recommend(cli, hostile, monkeypatch):
    monkeypatch.setenv("ITEMCF_DB", str(hostile))
    return lambda *options: cli("recommend", "--user", USER, *options).assert_success()


def parse_csv(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def has_only_plain_characters(text):
    return text.replace("\n", "").isprintable()


@pytest.mark.slow
def test_hostile_ids_stay_text_in_sql(cli, recommend):
    for item in IDS:
        remaining = recommend(f"--exclude={item}", "--why", "--format", "json").records()
        assert {row["item_id"] for row in remaining} == set(IDS) - {item}
        assert len(cli("similar", f"--item={item}", "--format", "json").records()) == len(IDS)
    assert len(recommend("--max-per", f"{COLUMN}=2", "--format", "json").records()) == 2


def test_control_characters_are_escaped_in_terminal_and_log(cli, recommend):
    table = recommend("--log-file", "run.log", "--exclude", "\x1b[31m").out
    assert len(table.splitlines()) == 2 + len(IDS)
    assert "[red]<b>{0}%s" in table and "x\\x1b[2Jy" in table
    for text in (table, Path("run.log").read_text(), cli("load", "clicks", "\x1b[2J.csv").err):
        assert has_only_plain_characters(text)


@pytest.mark.parametrize("line", [["info", "--[red]\x1b[2J"], ["info", "[red]\x1b[2J"], ["[red]\x1b[2J"]])
def test_control_characters_are_escaped_in_usage_error(cli, line):
    result = cli(*line)
    result.assert_error("[red]", "--help")
    assert result.code == 2 and has_only_plain_characters(result.err)


def test_hostile_ids_round_trip_through_json(cli, recommend):
    result = recommend("--format", "json")
    assert has_only_plain_characters(result.out)
    assert {row["item_id"] for row in result.records()} == set(IDS)
    cli("export", "recommendations", "out.json").assert_success()
    assert {row["item_id"] for row in json.loads(Path("out.json").read_text())} == set(IDS)


@pytest.mark.slow
def test_formulas_are_escaped_in_csv(cli, recommend):
    escaped_ids = set(IDS) - {"=1+1", "@x"} | {"'=1+1", "'@x"}
    verbatim = recommend("--format", "csv")
    assert {row["item_id"] for row in parse_csv(verbatim.out)} == set(IDS)
    assert {"'=1+1", "'@x", "-5"} <= {row["title"] for row in parse_csv(verbatim.out)}
    assert "--escape-ids" in verbatim.err
    assert {row["item_id"] for row in parse_csv(recommend("--format", "csv", "--escape-ids").out)} == escaped_ids
    assert cli("sql", 'SELECT -1 AS "=A1"', "--format", "csv").out == "'=A1\n-1\n"
    for flags, expected in (([], set(IDS)), (["--escape-ids"], escaped_ids)):
        notes = cli("export", "recommendations", "out.csv", *flags).assert_success().err
        assert {row["item_id"] for row in parse_csv(Path("out.csv").read_bytes().decode())} == expected
        assert ("--escape-ids" in notes) == (not flags)

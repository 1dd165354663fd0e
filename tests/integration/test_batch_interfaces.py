"""Scores, audiences and reasons through the CLI, files, HTTP and a plain client."""

from pathlib import Path

import pandas as pd
import pytest
from fastapi.testclient import TestClient

from itemcf_db import Recommender
from itemcf_db.server.app import create_app
from itemcf_db.server.routes import Routes
from tests.helpers.cli import CART, approx_row

PAIRS = "user,item\n2,5\n1,8\nnobody,5\n1,unheard of\n1,8\n"


@pytest.mark.slow
def test_cli_files_and_http_return_same_scores(cli, purchases):
    Path("pairs.csv").write_text(PAIRS)
    records = cli("score", "--pairs", "pairs.csv", "--signals", "--format", "json").records()
    assert [f"{row['user_id']},{row['item_id']}" for row in records] == PAIRS.splitlines()[1:]
    assert f"own {CART}" in records[0]
    expected = [approx_row(row.values()) for row in records]
    for name, read in (("scores.csv", pd.read_csv), ("scores.parquet", pd.read_parquet)):
        assert "Wrote 5 rows" in cli("score", "--pairs", "pairs.csv", "--signals", "--out", name).assert_success().err
        written = read(name)
        assert list(written.columns) == list(records[0])
        assert list(map(tuple, written.astype(object).where(written.notna(), None).to_numpy())) == expected
    cli("score", "--pairs", "pairs.csv", "--out", "pairs.csv").assert_error("one of the inputs")
    assert Path("pairs.csv").read_text() == PAIRS
    with Recommender(purchases, snapshot=True) as recommender:
        routes = Routes(recommender._connection, recommender._service, "default", {})
        http = TestClient(create_app(routes), base_url="http://127.0.0.1")
        served = http.get("/score?user=1&item=8&item=unheard of&signals=true").json()
        assert [tuple(row.values()) for row in served] == [expected[1], expected[3]]
        assert list(http.get("/score?user=1&item=8").json()[0]) == ["user_id", "item_id", "score"]
        for address, cause in (("/score?user=1", "item"), ("/score?user=1&item=8&signals=maybe", "true or false")):
            assert (response := http.get(address)).status_code == 400
            assert cause in response.text


def test_export_reasons_match_recommend(cli, films):
    cli("export", "recommendations", "lists.csv", "--why", "--offset", 2).assert_success()
    lists, expected = (
        pd.read_csv("lists.csv"),
        cli("recommend", "--user", 42, "--why", "--offset", 2, "--format", "json"),
    )
    assert list(lists.columns) == ["user_id", "rank", "item_id", "score", "origin", "why"]
    assert list(lists[lists.user_id == 42].why) == [row["why"] for row in expected.records()]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("score", "--pairs"),
        ("score --pairs missing.csv", "missing.csv"),
        ("audience", "--item"),
        ("audience --item A -n 0", "-n"),
        ("export submission out.csv --why", "--why"),
    ],
)
def test_invalid_command_error_names_cause(cli, small, line, cause):
    cli(*line.split()).assert_error(cause)


@pytest.mark.slow
def test_online_retail_audiences_are_full_and_exclude_buyers(datasets):
    with Recommender() as recommender:
        recommender.load_clicks(datasets / "online-retail" / "online_retail.csv.gz")
        recommender.build()
        feedback = recommender.sql("FROM feedback")
        for item in feedback.item_id.drop_duplicates().sort_values()[::800]:
            audience_users = set(recommender.audience(item).user_id)
            assert len(audience_users) == 200
            assert audience_users.isdisjoint(feedback[feedback.item_id == item].user_id.astype(int))

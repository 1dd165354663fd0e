"""Concurrent access to one database file from several processes."""

import os
from pathlib import Path

import duckdb
import pytest

from itemcf_db import Recommender
from itemcf_db.connections import opening
from tests.helpers.cli import run_query, start_command, wait_for_command

pytestmark = pytest.mark.slow


def test_lock_error_names_writer_pid(small):
    with Recommender(small):
        for process in [start_command("info"), start_command("build")]:
            wait_for_command(process).assert_error(str(small), f"PID {os.getpid()}", "Wait for it to finish")


def test_concurrent_readers_share_file(small):
    with duckdb.connect(small, read_only=True):
        first, second = map(wait_for_command, [start_command("recommend", "--user", "u1") for _ in range(2)])
    assert first.assert_success().out == second.assert_success().out != ""


def test_concurrent_initial_loads_lose_no_rows():
    users = ["a", "b", "c"]
    for user in users:
        Path(f"{user}.csv").write_text(f"user,item\n{user},A\n")
    results = list(map(wait_for_command, [start_command("load", "clicks", f"{user}.csv") for user in users]))
    assert all(result.code == 0 or "in use" in result.err for result in results), results
    expected_rows = [(user,) for user, result in zip(users, results, strict=True) if result.code == 0]
    assert run_query("itemcf.duckdb", "SELECT user_id FROM clicks ORDER BY ALL") == expected_rows != []


def test_creation_race_keeps_first_file(monkeypatch):
    Path("a.csv").write_text("user,item\na,A\n")
    initialize_schema = opening._initialize_schema

    def initialize_and_lose_race(db):
        initialize_schema(db)
        wait_for_command(start_command("load", "clicks", "a.csv")).assert_success()

    monkeypatch.setattr(opening, "_initialize_schema", initialize_and_lose_race)
    with Recommender("itemcf.duckdb") as recommender:
        assert recommender.sql("FROM clicks")["user_id"].tolist() == ["a"]

"""Helpers that run the CLI as a user does, and that inspect a database without the package."""

import json
import subprocess
import sys
import time
from dataclasses import dataclass

import duckdb
import pytest

COMMAND = [sys.executable, "-m", "itemcf_db"]
TIMEOUT_SECONDS = 180  # Only a hang should ever reach it.
CART = "cart's <b>\"{0}$"  # An event's name becomes that of a signal, and must stay text.
SMALL_CLICKS = "user,item\nu1,A\nu1,B\nu2,A\nu2,B\nu2,C\nu3,A\nu4,D\nu5,D\nu5,E\n"


@dataclass
class CommandResult:
    code: int
    out: str
    err: str

    def assert_success(self):
        assert self.code == 0, self.err
        return self

    def records(self):
        return json.loads(self.assert_success().out)

    def assert_error(self, *expected_text):
        assert self.code in (1, 2), self.err
        assert self.out == ""
        assert self.err.count("Error:") == 1, self.err
        assert "Traceback" not in self.err
        for fragment in expected_text:
            assert fragment in self.err, self.err


def start_command(*arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    return subprocess.Popen([*COMMAND, *map(str, arguments)], **options)


def wait_for_command(process):
    try:
        out, err = process.communicate(timeout=TIMEOUT_SECONDS)
    finally:
        process.kill()
    return CommandResult(process.returncode, out or "", err or "")


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def wait_for_log(process, log, expected_text):
    def is_logged():
        is_running = process.poll() is None
        has_words = log.exists() and expected_text in log.read_text()
        assert has_words or is_running, wait_for_command(process)
        return has_words

    wait_until(is_logged)


def approx_row(row):
    return tuple(pytest.approx(value, rel=1e-5) if isinstance(value, float) else value for value in row)


def run_query(path, sql, write=False):
    with duckdb.connect(path, read_only=not write) as connection:
        return connection.execute(sql).fetchall()


def list_tables(path):
    return [name for (name,) in run_query(path, "SELECT schema_name || '.' || table_name FROM duckdb_tables()")]


def digest_tables(path):
    """A digest of every table, but for when things were done, and how long they took."""
    names = [name for name in list_tables(path) if name != "cf_work.release"]
    kept = "COLUMNS(lambda name: name NOT IN ('built_at', 'loaded_at', 'seconds'))"
    digests = (f"SELECT '{name}', count(*), sum(hash(t)) FROM (SELECT {kept} FROM {name}) AS t" for name in names)
    return sorted(run_query(path, " UNION ALL ".join(digests)))


def write_clicks(path, rows, users, items):
    duckdb.connect().execute(f"""
        COPY (SELECT hash(i) % {users} AS user_id, hash(i, 1) % {items} AS item_id FROM range({rows}) AS t(i))
        TO '{path}'
    """)
    return path

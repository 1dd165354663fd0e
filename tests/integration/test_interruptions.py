"""Ctrl-C, kill -9 and a full disk leave the old state or the new one."""

import os
import pty
import random
import resource
import select
import shutil
import signal
import time
from pathlib import Path

import pytest

from tests.helpers.cli import digest_tables, start_command, wait_for_command, wait_for_log, wait_until, write_clicks

ENDLESS_QUERY = "SELECT sum(hash(i)) FROM range(1000000000000000) AS t(i)"


def restore_default_sigint():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # A background job would inherit "ignore".


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "log_marker"),
    [
        (["load", "clicks", "more.csv"], "INSERT INTO"),
        (["build", "--similarity", "balanced", "--k", 500, "--engine", "sql"], "Preparing feedback:"),
        (["build", "--similarity", "auto"], "TEMP TABLE cf_fit_case_truth"),
        (["export", "recommendations", "out.csv", "--engine", "sql"], "batch_lists AS ("),
        (["tune", "--trials", 100_000], "cf_model.top_neighbors"),
        (["sql", "--write", f"DELETE FROM clicks; {ENDLESS_QUERY}"], "range("),
    ],
    ids=["load", "build", "fit", "export", "tune", "sql"],
)
def test_sigint_keeps_previous_state(large, tmp_path, arguments, log_marker):
    write_clicks("more.csv", 3_000_000 if arguments[0] == "load" else 1, 50_000, 2_000)
    Path("out.csv").write_text("the last export")
    before = digest_tables(large)
    process = start_command(*arguments, "--log-file", "run.log", preexec_fn=restore_default_sigint)
    wait_for_log(process, Path("run.log"), log_marker)
    process.send_signal(signal.SIGINT)
    result = wait_for_command(process)
    assert result.code == 130
    assert "Stopped" in result.err and "Traceback" not in result.err
    assert digest_tables(large) == before
    assert Path("out.csv").read_text() == "the last export"
    assert {path.name for path in tmp_path.iterdir()} == {"itemcf.duckdb", "more.csv", "out.csv", "run.log"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "label"),
    [
        (("sql", ENDLESS_QUERY), b"Running the query"),
        (("build", "--similarity", "lift", "--engine", "compiled"), b"Compiling"),
    ],
)
def test_progress_bar_restores_cursor(small, tmp_path, arguments, label):
    screen, terminal = pty.openpty()
    screen_bytes = bytearray()

    def screen_contains(text):
        while select.select([screen], [], [], 0)[0]:
            screen_bytes.extend(os.read(screen, 65536))
        return text in screen_bytes

    empty_cache_environment = {"TERM": "xterm", "ITEMCF_CACHE": str(tmp_path / "cache")}
    process = start_command(*arguments, stderr=terminal, env=os.environ | empty_cache_environment)
    try:
        wait_until(lambda: screen_contains(label))
        process.terminate()
        wait_until(lambda: screen_contains(b"Stopped"))
        assert wait_for_command(process).out == ""
        assert screen_bytes.rfind(b"\x1b[?25h") > screen_bytes.rfind(b"\x1b[?25l") >= 0
    finally:
        process.kill()
        os.close(screen)
        os.close(terminal)


def test_closed_terminal_exits_with_sighup_code(small):
    screen, terminal = pty.openpty()
    process = start_command(
        *("sql", ENDLESS_QUERY, "--log-file", "run.log"),
        stderr=terminal,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    )
    wait_for_log(process, Path("run.log"), "range(")
    os.close(screen)
    os.close(terminal)
    process.send_signal(signal.SIGHUP)
    assert wait_for_command(process).code == 128 + signal.SIGHUP


@pytest.mark.slow
@pytest.mark.parametrize("line", ["load clicks more.csv", "build --similarity balanced --k 20 --engine compiled"])
def test_sigkill_leaves_old_or_new_state(large, large_original, line):
    write_clicks("more.csv", 400_000, 9_000, 1_000)
    log = Path("run.log")

    def start_on_fresh_copy():
        for leftover in (log, Path(f"{large}.wal")):
            leftover.unlink(missing_ok=True)
        shutil.copy(large_original, large)
        process = start_command(*line.split(), "--log-file", log)
        wait_for_log(process, log, "SQL BEGIN")
        return process

    old = digest_tables(large)
    process, start_time = start_on_fresh_copy(), time.monotonic()
    wait_for_command(process).assert_success()
    duration, new = time.monotonic() - start_time, digest_tables(large)
    assert old != new
    codes, rng = [], random.Random(7)
    for kill_point in (*(rng.uniform(third, third + 1) * duration / 3 for third in range(3)), "SQL COMMIT"):
        process = start_on_fresh_copy()
        if isinstance(kill_point, str):
            wait_for_log(process, log, kill_point)
        else:
            time.sleep(kill_point)
        process.kill()
        codes.append(wait_for_command(process).code)
        assert digest_tables(large) in (old, new)
    assert -signal.SIGKILL in codes


def run_with_file_size_limit(max_bytes, *arguments, **options):
    return wait_for_command(
        start_command(
            *arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, max_bytes)), **options
        )
    )


@pytest.mark.slow
def test_full_disk_during_load_keeps_data(cli, small, many_clicks):
    before = digest_tables(small)
    run_with_file_size_limit(small.stat().st_size // 8, "load", "clicks", many_clicks).assert_error(
        "File too large", "space"
    )
    assert digest_tables(small) == before
    cli("load", "clicks", many_clicks).assert_success()


@pytest.mark.slow
def test_full_disk_during_first_load_leaves_no_file(many_clicks, tmp_path):
    run_with_file_size_limit(20_000, "load", "clicks", many_clicks).assert_error("File too large")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_full_disk_during_build_keeps_model(large):
    before = digest_tables(large)
    run_with_file_size_limit(100_000, "build", "--k", 50).assert_error("File too large", "space")
    assert digest_tables(large) == before


@pytest.mark.slow
@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_full_disk_during_export_keeps_old_file(films, tmp_path, name):
    Path(name).write_text("the last export")
    run_with_file_size_limit(2_000, "export", "recommendations", name).assert_error("File too large", name)
    assert Path(name).read_text() == "the last export"
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.slow
def test_full_disk_on_stdout_error(small):
    with Path("out.csv").open("w") as file:
        run_with_file_size_limit(100, "sql", "FROM range(100)", stdout=file).assert_error("File too large")

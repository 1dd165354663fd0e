"""What each command prints, and where."""

import csv
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from itemcf_db.cli.app import create_app
from itemcf_db.cli.registry import COMMANDS
from tests.helpers.cli import TIMEOUT_SECONDS, run_query, start_command, wait_for_command

NEIGHBORS = "FROM neighbors ORDER BY ALL"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "columns"),
    [
        ("recommend --user 42", "rank item_id title score origin"),
        ("recommend --item 1 --item 2 --why", "rank item_id title score origin why"),
        ("similar --item 50", "rank item_id title similarity support"),
        ("predict --user 42 --item 1", "user_id item_id prediction"),
        ("explain --user 42 --item 98", "contribution"),
        ("evaluate", "name"),
        ("tune --trials 2 --similarity cosine", "trial score settings"),
        ("sql 'FROM neighbors ORDER BY ALL LIMIT 3'", "item_id neighbor_id rank similarity support"),
        ("info", "ratings clicks users items settings"),
    ],
)
def test_output_formats_have_same_rows(cli, films, films_original, line, columns):
    def run_with_options(*options):
        shutil.copy(films_original, films)  # The trials of `tune` depend on the built model.
        return cli(*shlex.split(line), *options).assert_success()

    records = run_with_options("--format", "json").records()
    rows = list(csv.DictReader(io.StringIO(run_with_options("--format", "csv").out)))
    table = run_with_options().out
    assert len(rows) == len(records) > 0
    assert list(rows[0]) == list(records[0])
    assert set(columns.split()) <= set(records[0])
    assert all(column in table for column in columns.split())
    for row, record in zip(rows, records, strict=True):
        for name in {"item_id", "user_id", "title", "name", "origin"} & set(row):
            assert row[name] == (record[name] or "")
            assert row[name] in table


@pytest.mark.slow
def test_notes_go_to_stderr(cli, small):
    result = cli("recommend", "--user", "u9", "-n", 3, "--format", "json")
    assert [(row["item_id"], row["origin"]) for row in result.records()] == [("A", "hot"), ("B", "hot"), ("D", "hot")]
    assert "'u9' is unknown" in result.err
    for line in ("build", "export neighbors out.csv", "forget --user u3"):
        result = cli(*line.split()).assert_success()
        assert result.err and not result.out


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_example_and_fits_80_columns(cli, name, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    output = cli(name, "--help").assert_success().out
    assert f"Example: itemcf-db {name}" in output
    assert re.search("--db +PATH", output) and "Common options" in output
    assert "None" not in output and "<bool>" not in output
    assert max(map(len, output.splitlines())) <= 80
    assert f"│ {name} " in cli("--help").out


@pytest.mark.parametrize("name", COMMANDS)
def test_help_text_is_not_read_as_markup(cli, name, monkeypatch):
    monkeypatch.setenv("COLUMNS", "400")
    output = cli(name, "--help").assert_success().out
    for parameter in typer.main.get_command(create_app()).commands[name].params:
        assert parameter.help in output


def test_piped_table_is_not_wrapped(cli, small, monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    monkeypatch.setenv("FORCE_COLOR", "1")
    words = "some  words :smile: " * 30 + "end"
    output = (
        cli("sql", f"""FROM (VALUES (1, '{words}', 'x'), (200, '日本', NULL)) AS t(n, "[b]", last)""")
        .assert_success()
        .out
    )
    assert output.splitlines() == [
        f"  n  {'[b]':{len(words)}}  last",
        f"---  {'-' * len(words)}  ----",
        f"  1  {words}  x",
        "200  日本",
    ]


@pytest.mark.parametrize("columns", [2, 30])
def test_terminal_table_wraps_without_truncation(cli, small, monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", "40")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    output = (
        cli("sql", "SELECT " + ", ".join(f"repeat('z', 50) AS c{index}" for index in range(columns)))
        .assert_success()
        .out
    )
    assert output.count("z") == 50 * columns
    assert (max(map(len, output.splitlines())) <= 40) == (columns == 2)


def test_db_flag_overrides_environment_variable(cli, small, monkeypatch):
    small.rename("other.duckdb")
    monkeypatch.setenv("ITEMCF_DB", "other.duckdb")
    assert cli("info", "--format", "json").records()[0]["clicks"] == 9
    cli("info", "--db", "third.duckdb").assert_error("third.duckdb")


@pytest.mark.slow
def test_verbosity_flags(cli, small):
    default_notes = cli("build").assert_success().err
    assert "Built" in default_notes and "Sample neighbors" not in default_notes and "\a" not in default_notes
    assert "Sample neighbors" in cli("build", "--verbose").assert_success().err
    assert cli("build", "--quiet").assert_success().err == ""
    assert cli("build", "--quiet", "--bell").assert_success().err == "\a"
    assert "unknown" in cli("recommend", "--user", "u9", "--quiet").assert_success().err


def test_log_file_has_statements_notes_and_errors(cli, small):
    cli("build", "--quiet", "--log-file", "run.log").assert_success()
    cli("build", "--k", 0, "--log-file", "run.log").assert_error("--k")
    log = Path("run.log").read_text()
    assert "SQL BEGIN" in log and "INFO Built" in log and "ERROR --k" in log


@pytest.mark.parametrize("form", ["table", "csv", "json"])
def test_closed_pipe_exits_silently(small, form):
    reader, writer = os.pipe()
    os.close(reader)
    process = start_command("sql", f"FROM range({3 if form == 'table' else 50_000})", "--format", form, stdout=writer)
    os.close(writer)
    result = wait_for_command(process)
    assert (result.code, result.err) == (141, "")


@pytest.mark.slow
def test_recommend_does_not_import_heavy_libraries(small):
    program = """
import sys
from itemcf_db.cli import run
assert run(["recommend", "--user", "u1"]) == 0
sys.exit(", ".join({"pandas", "numpy", "numba", "pyarrow", "pydantic"} & set(sys.modules)) or None)
"""
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    assert (process.returncode, process.stderr) == (0, "")


def build_and_get_settings(cli, *options):
    return cli("build", *options).assert_success().err.partition("Settings: ")[2].splitlines()[0]


@pytest.mark.slow
def test_build_inherits_settings_unless_similarity_is_given(cli, small):
    settings = build_and_get_settings(cli, "--similarity", "jaccard", "--k", 1)
    assert build_and_get_settings(cli) == build_and_get_settings(cli, "--threads", 1) == settings
    assert build_and_get_settings(cli, "--min-support", 2) == f"{settings} --min-support 2"
    assert build_and_get_settings(cli, "--reset", "min-support") == settings
    assert build_and_get_settings(cli, "--similarity", "auto") == "--similarity auto --k 100"


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        "--similarity cosine --param shrink=2.5 --k 7 --min-rating none --no-backfill --rating-scale=-1..5",
        "--similarity balanced --by user --train-window 60w --as-of 2024-03-01T12:00Z "
        "--event-weight 'add to cart=5' --min-similarity 1e-7",
    ],
)
def test_printed_settings_rebuild_same_model(cli, films, options):
    printed, stored = (
        build_and_get_settings(cli, *shlex.split(options)),
        run_query(films, "FROM cf_model.top_neighbors ORDER BY ALL"),
    )
    assert build_and_get_settings(cli, "--similarity", "jaccard") != printed
    assert build_and_get_settings(cli, *shlex.split(printed)) == printed
    assert run_query(films, "FROM cf_model.top_neighbors ORDER BY ALL") == stored != []


@pytest.mark.slow
def test_printed_tune_command_rebuilds_best_model(cli, films):
    path = films.rename("my films.duckdb")
    line = shlex.split(cli("tune", "--trials", 4, "--db", path).assert_success().out.splitlines()[-1])
    tuned = run_query(path, NEIGHBORS), run_query(path, "FROM recommend(42)")
    cli("build", "--similarity", "jaccard", "--k", 1, "--db", path).assert_success()
    assert line[:2] == ["itemcf-db", "build"]
    cli(*line[1:]).assert_success()
    assert (run_query(path, NEIGHBORS), run_query(path, "FROM recommend(42)")) == tuned


def test_build_help_leads_with_common_options_and_ends_with_hand_scoring(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    output = cli("build", "--help").assert_success().out
    flags = re.findall(r"^│ (--[a-z-]+)", output, re.MULTILINE)
    assert {"--similarity", "--together", "--target"} <= set(flags[:10])
    last_panel = output.rpartition("╭─ ")[2]
    assert last_panel.startswith("Hand-scoring options") and "--history-decay" in last_panel


@pytest.mark.slow
def test_explain_table_leads_with_signal_totals(cli, fitted):
    arguments = ("explain", "--user", 42, "--item", 98)
    parts = cli(*arguments, "--format", "json").records()
    summary = cli(*arguments).assert_success().out.partition("\n\n")[0]
    totals = {name: float(total) for name, total in (line.rsplit(maxsplit=1) for line in summary.splitlines()[2:])}
    expected = {"= score": sum(part["contribution"] for part in parts)}
    for part in parts:
        expected[part["signal"]] = expected.get(part["signal"], 0) + part["contribution"]
    assert len(parts) > len(expected)
    assert totals == pytest.approx(expected, abs=1e-4)

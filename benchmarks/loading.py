"""The speed of loading a file into a new database file, through the Python API."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import duckdb

from benchmarks import datasets
from benchmarks.databases import reset_database
from benchmarks.datasets import WORK_DIRECTORY
from benchmarks.formatting import format_duration, format_ratio, format_table
from benchmarks.timing import measure_alternating_times
from itemcf_db import Recommender
from itemcf_db.database.quoting import render_sql

FORMAT_ROW_COUNT = 3_000_000
ROUND_COUNT = 3


def run_csv_loading() -> str:
    """Load a clean CSV file. The baseline is DuckDB copying the same columns as text."""
    paths = {"clicks": datasets.ensure_csv("20M"), "ratings": WORK_DIRECTORY / "20M-ratings.csv"}
    if not paths["ratings"].exists():
        _generate_ratings().write_csv(str(paths["ratings"]), use_tmp_file=True)
    rows = []
    for kind, path in paths.items():
        load_seconds, copy_seconds = measure_alternating_times(
            [partial(_load_file, kind, path), partial(_copy_as_text, path)], ROUND_COUNT
        )
        durations = [format_duration(load_seconds), format_duration(copy_seconds)]
        rows.append([f"20M {kind}", *durations, format_ratio(load_seconds / copy_seconds)])
    return format_table(["file", "`load`", "`CREATE TABLE AS`", "time over that"], rows)


def run_file_forms() -> str:
    loaders = _prepare_format_loaders()
    for label, load in loaders.items():
        row_count = load()
        assert row_count == FORMAT_ROW_COUNT, f"Loaded {row_count:,} rows from {label}; expected {FORMAT_ROW_COUNT:,}."
    durations = measure_alternating_times(list(loaders.values()), ROUND_COUNT)
    rows = [
        [label, format_duration(seconds), format_ratio(seconds / durations[0])]
        for label, seconds in zip(loaders, durations, strict=True)
    ]
    return format_table([f"{FORMAT_ROW_COUNT:,} ratings as", "`load`", "time over a clean CSV"], rows)


def _load_file(kind: str, path: Path, *, skip_bad_rows: bool = False) -> int:
    """Load `path` into a new database, and return the number of loaded rows."""
    with Recommender(reset_database()) as recommender:
        return recommender.load(kind, path, skip_bad_rows=skip_bad_rows).loaded


def _copy_as_text(path: Path) -> None:
    with duckdb.connect(reset_database()) as client:
        client.execute("CREATE TABLE copied AS FROM read_csv(?, all_varchar = true)", [str(path)])


def _generate_ratings() -> duckdb.DuckDBPyRelation:
    return datasets.read_relation("20M").project("""
        *,
        (1 + hash(user_id, item_id) % 10) / 2 AS rating,
        1000000000 + hash(user_id, item_id) // 10 % 500000000 AS timestamp
    """)


def _prepare_format_loaders() -> dict[str, Callable[[], int]]:
    """Write the same ratings in each format, and return a function that loads each file."""
    # The column `town` is not loaded. Its non-ASCII values make the encodings differ.
    columns = "*, ['Genève', 'Orléans', 'Paris'][1 + item_id % 3] AS town"
    ratings = _generate_ratings().limit(FORMAT_ROW_COUNT).project(columns)
    clean_path = WORK_DIRECTORY / "form-clean.csv"
    ratings.write_csv(str(clean_path))
    json_path = WORK_DIRECTORY / "form-lines.jsonl"
    ratings.query("rows", render_sql(t"COPY rows TO {json_path}"))

    text = clean_path.read_text("utf-8")
    cp1252_path = WORK_DIRECTORY / "form-1252.csv"
    cp1252_path.write_text(text, "cp1252")
    bad_value_path = WORK_DIRECTORY / "form-value.csv"
    bad_value_path.write_text(_insert_middle_line(text, "7,7,good,1000000000,Paris"), "utf-8")
    truncated_row_path = WORK_DIRECTORY / "form-cut.csv"
    truncated_row_path.write_text(_insert_middle_line(text, "7,7"), "utf-8")

    load_ratings = partial(_load_file, "ratings")
    return {
        "a clean CSV": partial(load_ratings, clean_path),
        "JSON Lines": partial(load_ratings, json_path),
        "a CSV in Windows-1252": partial(load_ratings, cp1252_path),
        "a CSV with one bad rating, skipped": partial(load_ratings, bad_value_path, skip_bad_rows=True),
        "a CSV with one row cut short, skipped": partial(load_ratings, truncated_row_path, skip_bad_rows=True),
    }


def _insert_middle_line(text: str, line: str) -> str:
    offset = text.index("\n", len(text) // 2) + 1
    return f"{text[:offset]}{line}\n{text[offset:]}"

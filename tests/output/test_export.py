"""`export` writes each kind of result in each file format, and never overwrites an input."""

import csv
from pathlib import Path

import duckdb
import pandas as pd
import pytest

from itemcf_db import Recommender
from itemcf_db.ranking import batching
from tests.helpers.cli import run_query
from tests.helpers.events import events_to_frame, generate_shop_events

READERS = {
    "csv": pd.read_csv,
    "csv.gz": pd.read_csv,
    "tsv": lambda path: pd.read_csv(path, sep="\t"),
    "parquet": pd.read_parquet,
    "jsonl": lambda path: pd.read_json(path, lines=True),
    "json": pd.read_json,
}


@pytest.mark.slow
@pytest.mark.parametrize("suffix", READERS)
def test_export_all_kinds_in_all_formats(cli, small, suffix):
    def export_and_read(kind, *options):
        cli("export", kind, f"out.{suffix}", *options).assert_success()
        return READERS[suffix](f"out.{suffix}").to_numpy().tolist()

    for kind, id_column in (("recommendations", "user_id"), ("neighbors", "item_id")):
        view_rows = run_query(small, f"FROM {kind} ORDER BY {id_column}, rank")
        assert export_and_read(kind) == [pytest.approx(list(row)) for row in view_rows]
    assert export_and_read("submission", "-n", 2)[:3] == [["u1", "C", "D"], ["u2", "D", "E"], ["u3", "B", "C"]]


@pytest.mark.parametrize(
    "users", ["u3\nu9\n", "user_id\nu9\nu3\n", "user_id,click_article_id,click_timestamp\nu3,A,1\nu9,B,2\nu3,A,3\n"]
)
def test_users_file_accepts_id_list_or_event_log(cli, small, users):
    Path("users.csv").write_text(users)
    result = cli("export", "submission", "out.csv", "-n", 2, "--users", "users.csv").assert_success()
    assert "1 of the users" in result.err
    assert Path("out.csv").read_text() == "user_id,article_1,article_2\nu3,B,C\nu9,A,B\n"


def test_submission_has_five_distinct_unseen_items_per_user(cli, films):
    users = [*range(1, 151), 9999]
    Path("users.txt").write_text("\n".join(map(str, users)))
    cli("export", "submission", "out.csv", "--users", "users.txt").assert_success()
    seen_pairs = set(run_query(films, "SELECT user_id, item_id FROM ratings"))
    _, *rows = csv.reader(Path("out.csv").read_text().splitlines())
    assert [int(row[0]) for row in rows] == users
    for user, *items in rows:
        assert len({(user, item) for item in items} - seen_pairs) == len(items) == 5


def test_neighbors_export_with_rules_matches_similar(cli, films):
    rules = ("-n", 3, "--where", "year > 1999", "--max-per", "categories=2")
    cli("export", "neighbors", "out.parquet", *rules).assert_success()
    similar_ids = [int(row["item_id"]) for row in cli("similar", "--item", 50, *rules, "--format", "json").records()]
    assert pd.read_parquet("out.parquet").query("item_id == 50")["neighbor_id"].tolist() == similar_ids != []


@pytest.mark.slow
@pytest.mark.parametrize(("first_item", "expected"), [(1, 2), ("01", "2")])
def test_id_column_is_integer_only_if_all_ids_are(first_item, expected):
    with Recommender() as recommender:
        recommender.load_clicks(pd.DataFrame({"user": [7, 8, 8], "item": [first_item, first_item, expected]}))
        recommender.build()
        recommender.export("recommendations", "lists.parquet")
        recommender.export("submission", "wide.parquet", 1, users=[7])
        for frame in (pd.read_parquet("lists.parquet"), recommender.recommend_all()):
            assert frame[["user_id", "item_id"]].to_numpy().tolist() == [[7, expected]]
        assert pd.read_parquet("wide.parquet").to_numpy().tolist() == [[7, expected]]
        for user in (7, "7"):
            assert recommender.recommend(user)["item_id"].tolist() == [expected]
        assert recommender.recommend_all(users=["007"])["user_id"].tolist() == ["007", "007"]
        assert recommender.recommend_all(users=[]).empty


@pytest.mark.slow
def test_export_does_not_overwrite_database_or_inputs(cli, small):
    Path("more.csv").write_text("user,item\nu6,A\n")
    Path("users.csv").write_text("user\nu1\n")
    cli("load", "clicks", "more.csv").assert_success()
    Path("database.csv").symlink_to(small)
    Path("database.html").symlink_to(small)
    Path("soft.csv").symlink_to("more.csv")
    Path("hard.csv").hardlink_to("more.csv")
    original_contents = {path: path.read_bytes() for path in Path().iterdir()}
    for name in ("database.csv", "more.csv", "soft.csv", "hard.csv", "users.csv"):
        for users in ("users.csv", "user*.csv"):
            cli("export", "recommendations", name, "--users", users).assert_error("not overwritten")
    cli("report", "database.html").assert_error("is the database")
    assert {path: path.read_bytes() for path in Path().iterdir()} == original_contents


def test_export_replaces_existing_file_and_keeps_permissions(cli, small):
    output_path = Path("it's [1] *.csv")
    output_path.write_text("old")
    output_path.chmod(0o600)
    cli("export", "neighbors", output_path).assert_success()
    assert output_path.read_text().startswith("item_id,")
    assert output_path.stat().st_mode & 0o777 == 0o600


@pytest.mark.slow
@pytest.mark.parametrize("name", ["lists.csv", "lists.parquet", "lists.jsonl"])
@pytest.mark.parametrize("why", [False, True])
def test_multi_batch_export_matches_single_batch(tmp_path, monkeypatch, name, why):
    output_directory = tmp_path / "odd [name]=1"  # The name looks like a glob pattern and a Hive partition.
    output_directory.mkdir()
    single_batch_path = tmp_path / name
    multi_batch_path = output_directory / name
    split_by_size = batching.split_by_size
    batches = []

    def record_batches(*arguments):
        batches.extend(split_by_size(*arguments))
        return batches

    with Recommender() as recommender:
        recommender.load_clicks(events_to_frame(generate_shop_events(0, 20_000, users=1500)))
        recommender.build(similarity="cosine")
        row_count = recommender.export("recommendations", single_batch_path, why=why)
        monkeypatch.setattr(batching, "MAX_BATCH_BYTES", 0)
        monkeypatch.setattr(batching, "split_by_size", record_batches)
        assert recommender.export("recommendations", multi_batch_path, why=why) == row_count
    assert len(batches) > 1
    expected = duckdb.sql(f"FROM '{single_batch_path}'").fetchall()
    moved_path = multi_batch_path.replace(single_batch_path)  # DuckDB would expand the directory's name.
    assert duckdb.sql(f"FROM '{moved_path}'").fetchall() == expected
    assert not list(output_directory.iterdir())

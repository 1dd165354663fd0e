"""Installing into new and existing databases, and upgrading them without losing the user's objects."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.helpers.cli import SMALL_CLICKS, digest_tables, list_tables, run_query, start_command, wait_for_command

CUSTOM_MEASURE = """
    CREATE OR REPLACE MACRO {name}_similarity() AS TABLE
    SELECT item_id, neighbor_id, count(*) * 7 AS similarity, count(*) AS support
    FROM co_ratings GROUP BY item_id, neighbor_id
"""
INVALIDATE_FINGERPRINT = "UPDATE cf_work.release SET fingerprint = 'of an older release'"


@pytest.fixture
def clicks():
    Path("clicks.csv").write_text(SMALL_CLICKS)
    return "clicks.csv"


def recommend_item_ids(cli, user, *options):
    return [row["item_id"] for row in cli("recommend", "--user", user, "--format", "json", *options).records()]


@pytest.mark.slow
def test_user_objects_survive_builds_and_upgrades(cli, clicks):
    path = "itemcf.duckdb"
    run_query(
        path, "CREATE TABLE orders AS SELECT 1 AS id; CREATE SCHEMA shop; CREATE TABLE shop.items (a INT)", write=True
    )
    cli("load", "clicks", clicks).assert_success()
    run_query(
        path,
        "CREATE VIEW best AS SELECT max(similarity) FROM neighbors;" + CUSTOM_MEASURE.format(name="custom"),
        write=True,
    )
    for _ in range(2):
        cli("build", "--similarity", "custom").assert_success()
        run_query(path, INVALIDATE_FINGERPRINT, write=True)
    cli("info").assert_success()
    assert run_query(path, "FROM orders, best") == [(1, 14)]
    assert "shop.items" in list_tables(path)


@pytest.mark.slow
def test_redefined_measure_survives_repeated_upgrades(cli, small):
    run_query(small, CUSTOM_MEASURE.format(name="jaccard"), write=True)
    for _ in range(2):
        run_query(small, INVALIDATE_FINGERPRINT, write=True)
        assert "Kept your own `jaccard_similarity`" in cli("info").assert_success().err
    assert run_query(small, "SELECT max(similarity) FROM jaccard_similarity()") == [(14,)]


@pytest.mark.slow
def test_upgrade_reinstalls_macros_and_keeps_model(cli, small):
    original_items = recommend_item_ids(cli, "u1")
    original_digests = digest_tables(small)
    run_query(
        small,
        f"CREATE OR REPLACE MACRO cf_work.lookup_user(id) AS TABLE SELECT error('outdated'); {INVALIDATE_FINGERPRINT}",
        write=True,
    )
    assert recommend_item_ids(cli, "u1") == original_items
    assert digest_tables(small) == original_digests


@pytest.mark.parametrize(
    "definition",
    ["TABLE Ratings (stars INT)", "VIEW neighbors AS SELECT 1", "MACRO recommend(x) AS x", "SCHEMA cf_model"],
)
def test_name_conflict_error_leaves_file_unchanged(cli, clicks, definition):
    run_query("itemcf.duckdb", f"CREATE {definition}", write=True)
    original_bytes = Path("itemcf.duckdb").read_bytes()
    cli("load", "clicks", clicks).assert_error("already has an object named")
    assert Path("itemcf.duckdb").read_bytes() == original_bytes


@pytest.mark.slow
def test_failed_load_uninstalls_from_user_database(cli):
    run_query("itemcf.duckdb", "CREATE TABLE orders AS SELECT 1 AS id", write=True)
    cli("load", "clicks", "missing.csv").assert_error("missing.csv")
    assert list_tables("itemcf.duckdb") == ["main.orders"]
    assert run_query("itemcf.duckdb", "SELECT count(*) FROM duckdb_functions() WHERE NOT internal") == [(0,)]


@pytest.mark.parametrize("command_line", ["build", "evaluate", "forget --user 1", "info", "serve --port 0"])
def test_only_load_installs_into_user_database(cli, command_line):
    run_query("itemcf.duckdb", "CREATE TABLE orders (id INT)", write=True)
    cli(*command_line.split()).assert_error("itemcf.duckdb holds no itemcf-db data")
    assert list_tables("itemcf.duckdb") == ["main.orders"]


def test_newer_format_is_rejected(cli, small, clicks):
    run_query(small, "UPDATE cf_work.release SET format_version = 99", write=True)
    original_bytes = small.read_bytes()
    for command_line in ("info", "build", f"load clicks {clicks}"):
        cli(*command_line.split()).assert_error("format 99", "Upgrade")
    assert small.read_bytes() == original_bytes


def test_non_database_file_is_rejected_and_unchanged(cli, clicks, small):
    with closing(sqlite3.connect("shop.sqlite")) as connection:
        connection.execute("CREATE TABLE orders (id INT)")
    Path("truncated.duckdb").write_bytes(small.read_bytes()[:20_000])
    Path("directory").mkdir()
    for name in (clicks, "shop.sqlite", "truncated.duckdb"):
        original_bytes = Path(name).read_bytes()
        cli("load", "clicks", clicks, "--db", name).assert_error(name)
        cli("info", "--db", name).assert_error(name)
        assert Path(name).read_bytes() == original_bytes
    cli("load", "clicks", clicks, "--db", "directory").assert_error("directory")
    cli("load", "clicks", clicks, "--db", "missing/a.duckdb").assert_error("does not exist")


@pytest.mark.slow
@pytest.mark.parametrize("name", ['it\'s "my" [1] *?.db', "main.duckdb", "items.duckdb", "cf_template", "shop.csv"])
def test_unusual_database_file_names(cli, clicks, name):
    for command_line in (f"load clicks {clicks}", "build", "evaluate --split last"):
        cli(*command_line.split(), "--db", name).assert_success()
    assert recommend_item_ids(cli, "u1", "--db", name) == ["C", "D", "E"]


@pytest.mark.parametrize("name", ["cf_work.duckdb", "CF_model.v2.db"])
def test_file_named_after_internal_schema_is_rejected(cli, clicks, name):
    cli("load", "clicks", clicks, "--db", name).assert_error("another name")
    assert not Path(name).exists()


def test_empty_file_is_initialized(cli, clicks):
    Path("itemcf.duckdb").touch()
    cli("load", "clicks", clicks).assert_success()
    assert run_query("itemcf.duckdb", "SELECT count(*) FROM clicks") == [(9,)]


def test_wal_of_deleted_database_is_not_replayed(cli, clicks):
    Path("itemcf.duckdb.wal").write_text("left by a crash")
    cli("load", "clicks", clicks).assert_error("itemcf.duckdb.wal", "Delete it")


@pytest.mark.slow
def test_file_size_is_bounded_across_rebuilds(cli, films):
    sizes = []
    for _ in range(10):
        cli("build").assert_success()
        sizes.append(films.stat().st_size)
    assert max(sizes[5:]) <= max(sizes[:5]) * 1.1


@pytest.mark.slow
def test_missing_corrupt_or_unwritable_cache_keeps_results(clicks, tmp_path, small):
    cache = tmp_path / "not" / "there"
    expected = run_query(small, "FROM neighbors ORDER BY ALL")

    def build_neighbors(name):
        options = {"env": os.environ | {"ITEMCF_CACHE": str(cache)}}
        wait_for_command(start_command("load", "clicks", clicks, "--db", name, **options)).assert_success()
        wait_for_command(
            start_command("build", "--similarity", "cooccurrence", "--engine", "compiled", "--db", name, **options)
        ).assert_success()
        return run_query(name, "FROM neighbors ORDER BY ALL")

    assert build_neighbors("missing.duckdb") == expected
    cached = [path for path in cache.rglob("*") if path.is_file()]
    assert cached
    for path in cached:
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert build_neighbors("damaged.duckdb") == expected
    shutil.rmtree(cache)
    cache.write_text("a file at the directory's path, which even root cannot write into")
    assert build_neighbors("unwritable.duckdb") == expected


def test_replaced_events_are_removed_from_history(cli, small):
    Path("new.csv").write_text("user,item\nu1,D\n")
    cli("load", "clicks", "new.csv", "--replace").assert_success()
    assert recommend_item_ids(cli, "u1") == ["E", "A", "B", "C"]


@pytest.mark.slow
@pytest.mark.parametrize("options", ["--by item", "--by user --scoring baseline --max-user-items 2"])
def test_forget_removes_user_from_every_table(cli, small, options):
    Path("rated.csv").write_text("user,item,rating\nsecret,A,5\nsecret,B,4\nu1,A,3\nu1,B,5\nsecret,C,good\n")
    Path("clicked.csv").write_text("user,item\nsecret,E\n")
    cli("load", "ratings", "rated.csv", "--skip-bad-rows").assert_success()
    cli("load", "clicks", "clicked.csv").assert_success()
    cli("build", *options.split()).assert_success()

    def find_tables_with_user():
        return [
            name
            for name in list_tables(small)
            if run_query(small, f"FROM {name} AS t WHERE t::VARCHAR LIKE '%secret%'")
        ]

    assert len(find_tables_with_user()) >= 4
    assert "Deleted 4 rows" in cli("forget", "--user", "secret").assert_success().err
    assert find_tables_with_user() == []
    assert run_query(small, "SELECT count(*) FROM cf_model.built_events") == [(11,)]
    assert "No row" in cli("forget", "--user", "secret").assert_success().err


def test_forget_all_users_removes_model(cli, small):
    cli("forget", *(f"--user=u{number}" for number in range(1, 6))).assert_success()
    assert {rows for name, rows, _ in digest_tables(small) if name.startswith("cf_model.")} == {0}

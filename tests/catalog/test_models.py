"""Named models in one database, and access to the database from a plain DuckDB client."""

from pathlib import Path

import duckdb
import pytest
from fastapi.testclient import TestClient

from itemcf_db import Recommender
from itemcf_db.server.app import create_app
from itemcf_db.server.routes import Routes
from tests.helpers.cli import approx_row, run_query

pytestmark = pytest.mark.slow

PAGES_MODEL = ("--model", "pages")


def test_named_model_matches_default_model_in_every_interface(cli, films):
    default_records = cli("recommend", "--user", 42, "--format", "json").records()
    cli("build", "--similarity", "jaccard", "--min-rating", 4, *PAGES_MODEL).assert_success()
    assert cli("recommend", "--user", 42, "--format", "json").records() == default_records
    commands = [
        ("recommend", "--user", 42, "--why"),
        ("recommend", "--item", 50, "--max-per", "categories=2"),
        ("similar", "--item", 50),
        ("explain", "--user", 42, "--item", 98),
        ("predict", "--user", 42, "--item", 98),
    ]
    named_records = [cli(*command, *PAGES_MODEL, "--format", "json").records() for command in commands]
    cli("export", "recommendations", "named.csv", *PAGES_MODEL).assert_success()
    assert "jaccard" in cli("evaluate", *PAGES_MODEL).assert_success().err
    assert [row[1] for row in run_query(films, "FROM pages.similar_items(50)")] == [
        row["item_id"] for row in named_records[2]
    ]
    with Recommender(films, snapshot=True) as rec:
        assert [str(row.item_id) for row in rec.model("pages").top_items(42)] == [
            row["item_id"] for row in named_records[0]
        ]
        http = TestClient(create_app(Routes(rec._connection, rec._service, "default", {})), "http://127.0.0.1")
        assert (
            http.get("/similar?item=50&model=pages").json() == named_records[2] != http.get("/similar?item=50").json()
        )
    cli("build", "--similarity", "jaccard", "--min-rating", 4).assert_success()
    assert [cli(*command, "--format", "json").records() for command in commands] == named_records
    cli("export", "recommendations", "default.csv").assert_success()
    assert Path("named.csv").read_text() == Path("default.csv").read_text()


def test_new_events_and_forget_apply_to_all_models(cli, small):
    cli("build", "--similarity", "cosine", "--by", "user", *PAGES_MODEL).assert_success()
    cli("build", "--similarity", "cosine", "--model", "order").assert_success()
    cli("sql", "--write", "INSERT INTO clicks (user_id, item_id) VALUES ('u3', 'B')").assert_success()
    for schema in ("main", '"order"', "pages"):
        assert run_query(small, f"SELECT item_id FROM {schema}.recommend('u3', n := 1)") == [("C",)]
    cli("forget", "--user", "u2").assert_success()
    assert run_query(small, "FROM pages.user_keys WHERE user_id = 'u2'") == []
    assert run_query(small, """FROM "order".neighbors WHERE item_id = 'C'""") == []


def test_models_are_listed_and_dropped(cli, small):
    original_schemas = run_query(small, "SELECT schema_name FROM duckdb_schemas() ORDER BY ALL")
    cli("build", "--similarity", "jaccard", "--by", "user", *PAGES_MODEL).assert_success()
    cli("build", *PAGES_MODEL).assert_success()
    model_rows = cli("models", "--format", "json").records()
    assert [(row["name"], row["settings"].split()[1]) for row in model_rows] == [
        ("default", "cooccurrence"),
        ("pages", "jaccard"),
    ]
    assert list(model_rows[0]) == ["name", "settings", "built_at", "build_id", "previous_build_id"]
    assert len(cli("models", "--drop", "pages", "--format", "json").records()) == 1
    assert run_query(small, "SELECT schema_name FROM duckdb_schemas() ORDER BY ALL") == original_schemas
    cli("recommend", "--user", "u1", *PAGES_MODEL).assert_error("no model 'pages'")
    cli("models", "--drop", "default").assert_success()
    cli("recommend", "--user", "u1").assert_error("no model yet")
    assert run_query(small, "SELECT count(*) FROM feedback") == [(9,)]


def test_named_model_preserves_user_schemas_and_tables(cli, small):
    run_query(small, "CREATE SCHEMA custom", write=True)
    for name in ("custom", "itemcf", "main", "cf_x", "a b", "x'y"):
        cli("build", "--model", name).assert_error("--model")
    cli("build", *PAGES_MODEL).assert_success()
    run_query(small, "CREATE TABLE pages.notes AS SELECT 1", write=True)
    cli("models", "--drop", "pages").assert_success()
    assert run_query(small, "FROM pages.notes") == [(1,)]


def test_item_without_events_can_be_neighbor(cli, small):
    Path("items.csv").write_text("item_id,title,brand\nA,a,x\nNEW,new,x\n")
    Path("brand.sql").write_text("""
        CREATE MACRO brand_similarity() AS TABLE
        SELECT a.item_id, b.item_id AS neighbor_id, 1 AS similarity, 1 AS support
        FROM items a JOIN items b USING (brand)
    """)
    cli("load", "items", "items.csv").assert_success()
    assert "5 items" in cli("build", "--similarity", "brand.sql").assert_success().err
    assert cli("recommend", "--user", "u3", "-n", 1, "--format", "json").records()[0]["item_id"] == "NEW"


@pytest.mark.parametrize("is_built", [False, True])
def test_export_and_import_restore_user_database(cli, is_built):
    run_query("user.duckdb", "CREATE TABLE orders AS SELECT 7 AS total", write=True)
    Path("log.csv").write_text("user,item\n1,A\n1,B\n2,A\n")
    Path("custom.sql").write_text("""
        CREATE MACRO custom_similarity() AS TABLE
        SELECT item_id, neighbor_id, count(*) AS similarity, count(*) AS support FROM co_ratings GROUP BY ALL
    """)
    cli("load", "clicks", "log.csv", "--db", "user.duckdb").assert_success()
    if is_built:
        for options in ([], ["--model", "aaa", "--similarity", "custom.sql"], ["--model", "zzz", "--by", "user"]):
            cli("build", "--db", "user.duckdb", *options).assert_success()
    run_query("user.duckdb", "EXPORT DATABASE 'backup'")
    run_query("restored.duckdb", "IMPORT DATABASE 'backup'", write=True)
    assert run_query("restored.duckdb", "FROM orders") == [(7,)]
    if not is_built:
        cli("build", "--db", "restored.duckdb").assert_success()
    assert cli("recommend", "--user", 2, "--db", "restored.duckdb", "--format", "json").records()[0]["item_id"] == "B"


def test_export_and_import_restore_fitted_models(cli, purchases):
    cli("build", "--k", 5, *PAGES_MODEL).assert_success()
    run_query(purchases, "EXPORT DATABASE 'backup'")
    run_query("restored.duckdb", "IMPORT DATABASE 'backup'", write=True)
    for schema in ("main", "pages"):
        for name in ("signals", "hot_items", "recommend(1, n := 40, repeats := 2)", "explain_score(1, 8)"):
            query = f"FROM {schema}.{name}"
            assert run_query("restored.duckdb", query) == list(map(approx_row, run_query(purchases, query))) != []
    cli("build", "--db", "restored.duckdb").assert_success()
    assert run_query("restored.duckdb", "FROM signals") == run_query(purchases, "FROM signals")


def test_macros_accept_integral_float_ids(cli):
    Path("log.csv").write_text("user,item,rating\n1.0,10.0,5\n1.0,20.0,4\n1.0,30.0,4\n2.0,10.0,5\n3.0,30.0,4\n")
    cli("load", "ratings", "log.csv").assert_success()
    cli("build", "--similarity", "cosine").assert_success()
    cli("build", "--similarity", "cosine", "--by", "user", "--model", "people").assert_success()
    calls = [
        "recommend(2{0}, exclude_items := [30{0}])",
        "recommend(2{0}, visit := [30{0}])",
        "recommend_for_items([10{0}])",
        "similar_items(10{0}, exclude_items := [30{0}])",
        "people.similar_users(2{0})",
        "explain_score(2{0}, 20{0})",
        "predict_rating(2{0}, 20{0})",
        "audience(20{0})",
        "recommend_all([2{0}])",
    ]
    with duckdb.connect("itemcf.duckdb") as client:
        for call in calls:
            integer_result, *float_results = (
                client.sql(f"FROM {call.format(suffix)}").fetchall() for suffix in ("", ".0", ".00", "::DOUBLE")
            )
            assert float_results == [integer_result] * 3 != [[]] * 3, call
        client.execute("CREATE TEMP TABLE truth AS SELECT 2::DOUBLE AS user_id, 20::DOUBLE AS item_id")
        assert client.sql("SELECT recall FROM ranking_metrics('recommendations', 'truth')").fetchall() == [(1,)]


def test_repeats_follow_event_weights(cli):
    Path("log.csv").write_text("user,item,event\n1,A,view\n1,A,view\n1,A,buy\n1,B,view\n1,B,view\n1,C,cart\n")
    cli("load", "clicks", "log.csv").assert_success()
    cli("build", "--similarity", "balanced", "--event-weight", "cart=10").assert_success()
    for engine in ("sql", "compiled"):
        records = cli("recommend", "--user", 1, "--repeats", 3, "--engine", engine, "--format", "json").records()
        assert [row["item_id"] for row in records] == ["C", "A", "B"]

"""A database of each released format opens without loss, and returns the same results as under its release."""

import gzip
import json
import random
from pathlib import Path

import duckdb
import pandas as pd
import pytest

from itemcf_db import Recommender, StorageError
from tests.formats import write_fixture
from tests.helpers.cli import approx_row, run_query
from tests.helpers.events import events_to_frame, generate_shop_events, get_rows

pytestmark = pytest.mark.slow

FIXTURES = sorted((Path(__file__).parents[1] / "formats").glob("format_*.duckdb.gz"))

only_format_1 = pytest.mark.parametrize("released", FIXTURES[:1], indirect=True)
only_format_2 = pytest.mark.parametrize("released", FIXTURES[1:2], indirect=True)


@pytest.fixture(params=FIXTURES, ids=lambda fixture: fixture.name.partition(".")[0])
def released(request, tmp_path):
    path = tmp_path / "old.duckdb"
    path.write_bytes(gzip.decompress(request.param.read_bytes()))
    results_path = request.param.with_name(request.param.name.replace(".duckdb", ".json"))
    return path, json.loads(gzip.decompress(results_path.read_bytes()))


def assert_query_results(path, expected_results):
    with duckdb.connect(path, read_only=True) as client:
        for query, expected in expected_results.items():
            released_query = f"SELECT name, weight, about {query}" if query.endswith("signals") else query
            actual = json.loads(json.dumps(client.execute(released_query).fetchall(), default=str))
            assert list(map(tuple, actual)) == list(map(approx_row, expected)), query


@pytest.mark.parametrize("mode", ["read_only", "snapshot"])
def test_reader_matches_old_release_and_leaves_file_unchanged(released, mode):
    path, expected_results = released
    original_bytes = path.read_bytes()
    with Recommender(path, **{mode: True}) as rec:
        assert rec.recommend(3)["item_id"].tolist() == [int(row[1]) for row in expected_results["FROM recommend(3)"]]
    assert path.read_bytes() == original_bytes
    assert list(path.parent.iterdir()) == [path]


def test_migrated_file_matches_old_release_without_rebuild(released):
    path, expected_results = released
    with Recommender(path) as rec:
        assert rec.recommend(3)["item_id"].tolist() == [int(row[1]) for row in expected_results["FROM recommend(3)"]]
    assert_query_results(path, expected_results)


def test_rollback_returns_to_migrated_build(released):
    path, _ = released
    with Recommender(path) as rec:
        expected_lists = rec.recommend_all()
        expected_row = get_rows(rec.models(), "settings build_id")[0]
        logged_ids = rec.sql("SELECT build_id FROM builds WHERE model = 'default'")["build_id"]
        assert expected_row[1] == max(logged_ids, default=0)
        rec.build(similarity="jaccard", check=False)
        assert get_rows(rec.models(rollback="default"), "settings build_id")[0] == expected_row
        pd.testing.assert_frame_equal(rec.recommend_all(), expected_lists)


@only_format_1
def test_reload_after_migration_adds_baskets_and_anonymous_clicks(released):
    path, _ = released
    with duckdb.connect(path) as client:
        client.execute("CREATE INDEX by_user ON clicks (user_id)")
    with Recommender(path) as rec:
        clicks = rec.sql("""
            SELECT user_id, item_id, event, clicked_at, user_id || '-' || month(clicked_at) AS order_id
            FROM clicks WHERE clicked_at IS NOT NULL
            UNION ALL SELECT NULL, unnest(['1', '2']), 'buy', TIMESTAMP '2024-02-01', 'guest'
        """)
        assert [rec.load_clicks(clicks).loaded for _ in range(2)] == [2, 0]
        counts = rec.sql("SELECT count(*), count(user_id), count(basket_id) FROM clicks")
        assert counts.to_numpy().tolist() == [[204, 202, 202]]
        assert rec.build(together="basket").neighbors
        assert rec.sql("FROM duckdb_indexes()")["index_name"].tolist() == ["by_user"]


@only_format_1
@pytest.mark.parametrize("name", ["builds", "signals"])
def test_migration_keeps_user_table_with_new_builtin_name(released, name):
    path, _ = released
    with duckdb.connect(path) as client:
        client.execute(f"CREATE TABLE {name} AS SELECT 'mine' AS note")
    with Recommender(path) as rec:
        rec.build(similarity="auto")
        assert rec.sql(f"FROM {name}").to_dict("list") == {"note": ["mine"]}


def test_migrated_file_accepts_impressions_and_revenue(released):
    path, _ = released
    run_query(path, "CREATE INDEX by_item ON clicks (item_id)", write=True)
    log = pd.DataFrame({"user": [3], "item": [1], "time": ["2030-01-01"], "total": [9.5]})
    with Recommender(path) as rec:
        rec.load_impressions(log)
        rec.load_clicks(log, revenue_col="total")
        assert rec.sql("FROM attributed_events")["revenue"].tolist() == [9.5]


def test_user_table_named_impressions_is_never_changed(released):
    path, _ = released
    run_query(path, "CREATE TABLE impressions AS SELECT '3' AS user_id", write=True)
    log = pd.DataFrame({"user": [4], "item": [1], "time": ["2030-01-01"]})
    with Recommender(path) as rec:
        assert rec.forget(3)
        with pytest.raises(StorageError, match="Rename that object"):
            rec.load_impressions(log, replace=True)
        rec.sql("ALTER TABLE impressions RENAME TO mine", write=True)
        assert rec.load_impressions(log).loaded == 1
        assert rec.sql("FROM mine").to_dict("list") == {"user_id": ["3"]}
        assert rec.sql("FROM attributed_events").empty


def test_rebuild_after_migration_keeps_custom_measure(released):
    path, _ = released
    with Recommender(path) as rec:
        report = rec.build()
        assert (report.settings.similarity, report.settings.history_decay, report.fit) == ("overlap", 0.9, None)
        assert rec.evaluate()["run"].unique().tolist() == [2]


def test_migrated_model_switches_to_fitted_score_and_back(released):
    path, _ = released
    with Recommender(path) as rec:
        rec.load_clicks(events_to_frame(generate_shop_events(0, 2000, users=100)))
        rec.build(similarity="balanced")
        unfitted_rows = get_rows(rec.recommend(3))
        assert rec.build().fit is None
        assert rec.build(similarity="auto").fit.is_personal
        fitted_rows = rec.top_items(3)
    assert run_query(path, "SELECT item_id::INT, score FROM recommend(3)") == [
        approx_row(row[:2]) for row in fitted_rows
    ]
    assert run_query(path, "SELECT item_id::INT FROM top_three(3)") == [row[:1] for row in fitted_rows[:3]]
    with Recommender(path) as rec:
        rec.build(similarity="balanced")
        assert get_rows(rec.recommend(3)) == unfitted_rows
        assert rec.sql("FROM signals").empty


def describe_schema(path, schema):
    """Return the columns of the tables and views in `schema`, and its macros with their parameters."""
    in_schema = f"database_name = current_database() AND schema_name = '{schema}'"
    columns = f"SELECT table_name, column_index, column_name, data_type FROM duckdb_columns() WHERE {in_schema}"
    macros = f"SELECT function_name, function_type, parameters::VARCHAR FROM duckdb_functions() WHERE {in_schema}"
    # A migrated model has no previous build.
    return {*run_query(path, f"{columns} AND NOT starts_with(table_name, 'cf_previous_')"), *run_query(path, macros)}


@only_format_2
def test_migrated_model_schemas_match_new_build(released):
    path, _ = released
    Recommender(path).close()
    with Recommender("new.duckdb") as rec:
        write_fixture.build_default_model(rec, random.Random(1))
        write_fixture.build_named_models(rec, random.Random(2))
    for schema in ("cf_model", "main", "fitted", "baskets"):
        assert describe_schema(path, schema) == describe_schema("new.duckdb", schema) != set(), schema


@only_format_2
def test_migration_keeps_user_macros_in_named_model_schema(released):
    path, _ = released
    user_macros = """
        CREATE MACRO fitted.double_it(number) AS number * 2;
        CREATE MACRO fitted.best_item(who) AS TABLE SELECT item_id FROM fitted.recommend(who, n := 1)
    """
    run_query(path, user_macros, write=True)
    query = "SELECT fitted.double_it(21), item_id FROM fitted.best_item(3)"
    expected_rows = run_query(path, query)
    Recommender(path).close()
    assert run_query(path, "SELECT format_version > 2 FROM cf_work.release") == [(True,)]
    assert run_query(path, query) == expected_rows != []

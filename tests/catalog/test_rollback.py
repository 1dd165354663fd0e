"""A rollback returns a model to its previous build, and changes no event."""

import duckdb
import pandas as pd
import pytest

from itemcf_db import CheckError, NotBuiltError, Recommender
from itemcf_db.erasure import forget
from tests.helpers.cli import digest_tables, list_tables, run_query
from tests.helpers.events import generate_events, get_rows, insert_events, parse_clicks
from tests.reference.oracle import Event

ANN = "ann@example.com"
CLICKS = parse_clicks(u1="A B C", u2="A B", u3="A D", u4="C D E")


def fetch_lists(recommender):
    return get_rows(recommender.recommend_all(5, engine="sql"))


def fetch_build_ids(recommender):
    return get_rows(recommender.sql("SELECT build_id, coalesce(previous_build_id, -1) FROM models"))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["default", "pages"])
@pytest.mark.parametrize("settings", [{"similarity": "cosine", "by": "user"}, {"similarity": "pearson"}])
def test_rollback_restores_lists_and_settings(open_recommender, tmp_path, name, settings):
    recommender = open_recommender(generate_events(0), tmp_path / "shop.duckdb").model(name)
    recommender.build(**settings)
    old_row = get_rows(recommender.models(), "settings built_at build_id")
    insert_events(recommender, generate_events(1, 60, users=40, rated=0))  # Now other columns of the events vary.
    expected_lists = fetch_lists(recommender)
    expected_items = recommender.top_items(1)
    recommender.build(similarity="jaccard", k=3, train_window="20d", check=False)
    assert fetch_build_ids(recommender) == [(2, 1)]
    assert recommender.top_items(1) != expected_items

    assert get_rows(recommender.models(rollback=name), "settings built_at build_id") == old_row
    assert fetch_lists(recommender) == expected_lists
    assert recommender.top_items(1) == expected_items
    assert get_rows(recommender.sql("SELECT build_id, status = 'reverted' FROM builds")) == [(1, False), (2, True)]
    recommender.build()
    assert fetch_build_ids(recommender) == [(3, 1)]


@pytest.mark.slow
def test_cli_restores_every_table_of_fitted_model(cli, fitted):
    def digest_current_tables():
        return [row for row in digest_tables(fitted) if "previous" not in row[0] and row[0] != "cf_work.build_log"]

    expected_tables = digest_current_tables()
    expected_list = run_query(fitted, "FROM recommend(42)")
    cli("build", "--similarity", "cosine").assert_success()
    assert cli("models", "--rollback", "default", "--format", "json").records()[0]["build_id"] == 2
    assert digest_current_tables() == expected_tables
    assert run_query(fitted, "FROM recommend(42)") == expected_list

    original_tables = digest_tables(fitted)
    cli("models", "--rollback", "default").assert_error("no previous build")
    cli("models", "--rollback", "missing").assert_error("no model 'missing'")
    cli("models", "--rollback", "default", "--drop", "default").assert_error("not both")
    assert digest_tables(fitted) == original_tables


def test_deleted_events_stay_deleted_after_rollback(open_recommender):
    recommender = open_recommender(CLICKS)
    for similarity in ("cosine", "jaccard"):
        recommender.build(similarity=similarity)
    recommender.sql("DELETE FROM clicks WHERE user_id = 'u2' AND item_id = 'B'", write=True)
    recommender.models(rollback="default")
    assert recommender.recommend("u2")["item_id"][0] == "B"


def test_refused_and_damaged_builds_do_not_replace_previous_build(open_recommender, tmp_path):
    recommender = open_recommender(CLICKS, tmp_path / "shop.duckdb")
    recommender.build(similarity="cosine")
    expected_lists = fetch_lists(recommender)
    recommender.build(similarity="jaccard")
    recommender.sql("CREATE TABLE backup AS FROM clicks; DELETE FROM clicks WHERE user_id <> 'u2'", write=True)
    with pytest.raises(CheckError):
        recommender.build()
    assert fetch_build_ids(recommender) == [(2, 1)]
    recommender.sql("DELETE FROM clicks; INSERT INTO clicks FROM backup; DROP TABLE cf_model.item_scores", write=True)
    recommender.build()
    assert fetch_build_ids(recommender) == [(4, 1)]
    recommender.models(rollback="default")
    assert fetch_lists(recommender) == expected_lists


@pytest.mark.parametrize("name", ["default", "pages"])
def test_drop_removes_previous_build(small, name):
    with Recommender(small) as recommender:
        for _ in range(2):
            recommender.model(name).build(similarity="cosine")
        recommender.models(drop=name)
        recommender.model(name).build(similarity="cosine")
        with pytest.raises(NotBuiltError, match="no previous build"):
            recommender.models(rollback=name)
    assert [table for table in list_tables(small) if ".cf_previous" in table] == []


@pytest.mark.slow
def test_previous_build_survives_export_and_import(small):
    expected_list = run_query(small, "FROM recommend('u3')")
    with Recommender(small) as recommender:
        recommender.load_ratings(pd.DataFrame({"user": ["u9"], "item": ["A"], "rating": [5]}))
        recommender.build(similarity="cosine")
    run_query(small, "EXPORT DATABASE 'dump'")
    with duckdb.connect("imported.duckdb") as client:
        client.execute("IMPORT DATABASE 'dump'")
    with Recommender("imported.duckdb") as recommender:
        recommender.models(rollback="default")
    assert run_query("imported.duckdb", "FROM recommend('u3')") == expected_list


@pytest.mark.slow
@pytest.mark.parametrize("is_in_current_build", [True, False])
def test_forget_rebuilds_previous_build(open_recommender, tmp_path, is_in_current_build):
    path = tmp_path / "shop.duckdb"
    recommender = open_recommender([*CLICKS, Event(ANN, "B"), Event(ANN, "E")], path)
    reference = open_recommender(CLICKS)
    recommender.build(similarity="cosine", by="user")
    if not is_in_current_build:
        recommender.sql("DELETE FROM clicks WHERE user_id LIKE 'ann%'", write=True)
    recommender.build(similarity="jaccard")

    recommender.forget(ANN)
    assert ANN.encode() not in path.read_bytes()
    assert fetch_build_ids(recommender) == [(2, 1)]
    reference.build(similarity="jaccard")
    assert fetch_lists(recommender) == fetch_lists(reference)
    recommender.models(rollback="default")
    reference.build(similarity="cosine", by="user")
    assert fetch_lists(recommender) == fetch_lists(reference)


@pytest.mark.slow
def test_forget_drops_previous_build_that_cannot_be_rebuilt(open_recommender, tmp_path, monkeypatch, caplog):
    def fail_build(*_, **__):
        raise RuntimeError("injected failure")

    path = tmp_path / "shop.duckdb"
    recommender = open_recommender([*CLICKS, Event(ANN, "B")], path)
    for similarity in ("cosine", "jaccard"):
        recommender.build(similarity=similarity)
    monkeypatch.setattr(forget, "build_model", fail_build)
    recommender.forget(ANN)
    assert ANN.encode() not in path.read_bytes()
    assert "previous build of the model default cannot be rebuilt" in caplog.text
    assert fetch_build_ids(recommender) == [(2, -1)]
    assert fetch_lists(recommender)

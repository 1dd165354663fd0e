"""A snapshot reads a private copy of the file, and refreshes it when the file changes."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from itemcf_db import Recommender, StorageError
from tests.helpers.cli import start_command, wait_for_command


@pytest.fixture
def temp_root(tmp_path, monkeypatch):
    directory = tmp_path / "temp_root"
    directory.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    return directory


@pytest.mark.slow
def test_concurrent_results_match_sequential_results(films, temp_root):
    with Recommender(films, snapshot=True) as recommender:

        def fetch_lists(user):
            return recommender.recommend(user)["item_id"].tolist(), recommender.recommend_all(users=[user]).to_dict()

        sequential_results = list(map(fetch_lists, range(1, 13)))
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(fetch_lists, range(1, 13))) == sequential_results
    assert not list(temp_root.iterdir())


@pytest.mark.slow
def test_snapshot_refreshes_without_blocking_writer(small, temp_root):
    with Recommender(small, snapshot=True) as recommender:
        assert len(recommender.similar("A")) == 2
        wait_for_command(start_command("build", "--k", 1)).assert_success()
        assert len(recommender.similar("A")) == 1
        assert len(list(temp_root.iterdir())) <= 1
        with pytest.raises(StorageError, match="is read-only"):
            recommender.build()
    with pytest.raises(StorageError, match="closed"):
        recommender.similar("A")


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["read_only", "snapshot"])
def test_reader_fits_and_evaluates_without_writing(fitted, mode):
    original_bytes = fitted.read_bytes()
    with Recommender(fitted, **{mode: True}) as reader:
        model = reader.evaluate().iloc[0]
    assert "auto" in model["settings"] and model["ndcg"] > 0
    assert fitted.read_bytes() == original_bytes


@pytest.mark.slow
def test_snapshot_sees_commits_of_open_writer(small):
    with Recommender(small) as writer, Recommender(small, snapshot=True) as reader:
        writer.sql("INSERT INTO clicks (user_id, item_id) VALUES ('u1', 'C')", write=True)
        assert reader.recommend("u1")["item_id"].tolist() == ["D", "E"]


def test_snapshot_keeps_last_copy_when_file_is_corrupt(small, temp_root, caplog):
    with Recommender(small, snapshot=True) as recommender:
        small.write_text("no database")
        assert recommender.similar("A")["item_id"].tolist() == ["B", "C"]
    assert f"{small} is not a DuckDB database" in caplog.text
    with pytest.raises(StorageError, match="not a DuckDB database"):
        Recommender(Path(small), snapshot=True)
    assert not list(temp_root.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("mode", [{}, {"read_only": True}, {"snapshot": True}])
def test_model_name_can_equal_file_name_or_snapshot(small, mode):
    with Recommender(small) as recommender:
        for name in ("pages", "snapshot"):
            recommender.model(name).build(similarity="cosine")
    with Recommender(small.rename("Pages.duckdb"), **mode) as recommender:
        for name in ("pages", "snapshot"):
            assert recommender.model(name).top_items("u1", 1)[0].item_id == "C"
        assert len(recommender.model("pages").evaluate(split="last"))
        if not mode:
            recommender.forget("u2")
            assert recommender.model("pages").similar("A")["item_id"].tolist() == ["B"]

import os
import shutil
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

from itemcf_db import Recommender
from itemcf_db.cli import run
from itemcf_db.cli.demo import FILMS, RATINGS
from tests.helpers.cli import CART, SMALL_CLICKS, CommandResult, write_clicks
from tests.helpers.events import DAY, insert_events
from tests.ranking.test_repeats_and_target import generate_funnel_events

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def datasets():
    """The directory of public data sets. They may not be redistributed, so tests skip without it."""
    directory = os.environ.get("ITEMCF_DATASETS")
    if not directory or not Path(directory).is_dir():
        pytest.skip("ITEMCF_DATASETS is not set")
    return Path(directory).resolve()


@pytest.fixture
def open_recommender():
    """A function that opens a recommender and inserts the given events."""
    with ExitStack() as stack:

        def open_with_events(events=(), path=None, **run_options):
            rec = stack.enter_context(Recommender(path, **run_options))
            insert_events(rec, events)
            return rec

        yield open_with_events


@pytest.fixture(autouse=True)
def _use_temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("ITEMCF_DB", raising=False)


@pytest.fixture
def cli(capsys):
    def run_command(*arguments):
        capsys.readouterr()
        code = run(list(map(str, arguments)))
        return CommandResult(code, *capsys.readouterr())

    return run_command


@pytest.fixture(scope="session")
def films_original(tmp_path_factory):
    path = tmp_path_factory.mktemp("films") / "films.duckdb"
    with Recommender(path) as recommender:
        recommender.load_ratings(RATINGS, where="user_id::INTEGER <= 150")
        recommender.load_items(FILMS)
        recommender.build(similarity="balanced", k=20)
    return path


@pytest.fixture(scope="session")
def fitted_original(films_original):
    path = shutil.copy(films_original, films_original.with_name("fitted.duckdb"))
    with Recommender(path) as recommender:
        assert recommender.build(similarity="auto", k=20).fit.is_personal
    return path


@pytest.fixture(scope="session")
def small_original(tmp_path_factory):
    directory = tmp_path_factory.mktemp("small")
    (directory / "clicks.csv").write_text(SMALL_CLICKS)
    with Recommender(directory / "small.duckdb") as recommender:
        recommender.load_clicks(directory / "clicks.csv")
        recommender.build(similarity="cooccurrence")
    return directory / "small.duckdb"


@pytest.fixture(scope="session")
def purchases_original(tmp_path_factory):
    path = tmp_path_factory.mktemp("purchases") / "purchases.duckdb"
    events = generate_funnel_events(0)
    end = max(event.time for event in events)
    repeat_purchases = [event._replace(time=event.time + 6 * DAY) for event in events if event.kind == "buy"]
    log = pd.DataFrame(
        [event[:2] + event[3:5] for event in events + repeat_purchases], columns=["user", "item", "time", "event"]
    )
    with Recommender(path) as recommender:
        recommender.load_clicks(log[log["time"] <= end].replace({"event": {"cart": CART}}))
        recommender.load_items(pd.DataFrame({"item_id": range(120), "categories": [*"XYZ"] * 40}))
        weights = recommender.build(target="buy", k=20).fit.weights
    assert f"own {CART}" in weights and weights.keys() & {"repeat", "habit"}
    return path


@pytest.fixture(scope="session")
def many_clicks(tmp_path_factory):
    return write_clicks(tmp_path_factory.mktemp("many") / "many.csv", 300_000, 10_000, 2_000)


@pytest.fixture(scope="session")
def large_original(many_clicks):
    path = many_clicks.with_name("large.duckdb")
    with Recommender(path) as recommender:
        recommender.load_clicks(many_clicks)
        recommender.build(similarity="balanced", engine="compiled")
    return path


def _copy_as_default_database(original):
    return Path(shutil.copy(original, "itemcf.duckdb")).resolve()


@pytest.fixture
def films(films_original):
    """The default database, with a plain model of a part of the demo's ratings."""
    return _copy_as_default_database(films_original)


@pytest.fixture
def fitted(fitted_original):
    """The same with a fitted score, which takes seconds for each further build."""
    return _copy_as_default_database(fitted_original)


@pytest.fixture
def purchases(purchases_original):
    """The default database, with a fitted score that leads to the event `buy`, in a log with repeats."""
    return _copy_as_default_database(purchases_original)


@pytest.fixture
def small(small_original):
    """The default database, built from SMALL_CLICKS."""
    return _copy_as_default_database(small_original)


@pytest.fixture
def large(large_original):
    """The default database, large enough for a job to be interrupted."""
    return _copy_as_default_database(large_original)

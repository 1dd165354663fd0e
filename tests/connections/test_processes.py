"""Locks, checkpoints, limits and snapshots when a program embeds a recommender in threads and processes."""

import pickle
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import pytest

from itemcf_db import Recommender, StorageError
from itemcf_db.connections.manager import ConnectionManager
from itemcf_db.database import connect
from itemcf_db.options.execution import Resources
from tests.helpers.cli import TIMEOUT_SECONDS, run_query, start_command, wait_for_command, wait_until

INSERT_CLICK = "INSERT INTO clicks (user_id, item_id) VALUES ('u1', 'C')"
FORK_WARNING = "ignore:This process:DeprecationWarning"  # Python warns about any fork in a process with threads.
LIMITS_QUERY = "SELECT current_setting('threads'), current_setting('memory_limit')"


def run_program(program):
    imports = "import atexit, multiprocessing, os, sys, threading\nfrom itemcf_db import Recommender, StorageError\n"
    process = subprocess.run(
        [sys.executable, "-W", FORK_WARNING, "-uc", imports + program],
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
    )
    assert (process.returncode, process.stderr) == (0, "")
    return process.stdout.split()


@pytest.mark.slow
@pytest.mark.parametrize("read_only", [False, True])
def test_copying_file_keeps_lock(cli, small, read_only):
    with Recommender(small, read_only=read_only):
        Recommender(small, read_only=read_only).close()
        shutil.copy(small, "backup.duckdb")
        wait_for_command(start_command("build")).assert_error("in use")
    wait_for_command(start_command("build")).assert_success()


@pytest.mark.slow
def test_closing_recommender_keeps_user_connection_lock(small):
    with duckdb.connect(small):
        Recommender(small).close()
        Recommender(small, snapshot=True).close()
        wait_for_command(start_command("build")).assert_error("in use")


@pytest.mark.slow
def test_garbage_collected_recommender_releases_lock(small):
    Recommender(small, threads=1).info()
    wait_for_command(start_command("build")).assert_success()


@pytest.mark.slow
def test_writes_are_checkpointed_after_each_call(small):
    with Recommender(small) as recommender:
        recommender.sql(INSERT_CLICK, write=True)
        assert run_query(shutil.copy(small, "one.duckdb"), "SELECT count(*) FROM clicks") == [(10,)]
        recommender.evaluate(split="last")
        assert run_query(shutil.copy(small, "two.duckdb"), "FROM evaluations")


def test_windows_lock_error_is_recognized(monkeypatch):
    def raise_lock_error():
        raise duckdb.IOException('Cannot open file "a": ...\n\nFile is already open in \nC:\\python.exe (PID 12)')

    monkeypatch.setattr(connect, "LOCK_TIMEOUT_SECONDS", 0)
    with pytest.raises(StorageError, match=r"in use by C:\\python.exe \(PID 12\)"):
        connect.retry_while_locked(Path("a.duckdb"), raise_lock_error)


@pytest.mark.slow
@pytest.mark.parametrize("arguments", ["'itemcf.duckdb', read_only=True", "'itemcf.duckdb', snapshot=True", "None"])
def test_forked_child_can_query(small, arguments):
    program = f"""
import pandas
rec = Recommender({arguments}, threads=3)
if {arguments == "None"}:
    rec.load_clicks(pandas.DataFrame({{"user": [1, 1, 2, 2], "item": ["A", "B", "A", "B"]}}))
    rec.build(similarity="cooccurrence")
def get_most_similar(item):
    return rec.similar(item, threads=2)["item_id"][0]
print(get_most_similar("A"))
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(*pool.map(get_most_similar, "AA"))
if not os.fork():
    print(get_most_similar("A"))
    rec.evaluate(split="last")
    rec.close()
    os._exit(0)
print(os.wait()[1], get_most_similar("A"))
"""
    assert run_program(program) == ["B", "B", "B", "B", "0", "B"]


def test_forked_child_cannot_write(small):
    program = f"""
rec = Recommender("itemcf.duckdb")
if not os.fork():
    for attempt in (lambda: rec.sql({INSERT_CLICK!r}, write=True), lambda: Recommender("itemcf.duckdb")):
        try:
            attempt()
        except StorageError as error:
            print("forked" in str(error))
    os._exit(0)
os.wait()
"""
    assert run_program(program) == ["True", "True"]


@pytest.mark.slow
@pytest.mark.parametrize("option", ["read_only", "snapshot"])
def test_thread_can_query_after_main_thread_exits(small, option):
    program = f"""
rec = Recommender("itemcf.duckdb", {option}=True)
def run_queries():
    threading.main_thread().join()
    print(rec.similar("A")["item_id"][0])
threading.Thread(target=run_queries).start()
"""
    assert run_program(program) == ["B"]


@pytest.mark.slow
def test_thread_can_run_kernels_after_main_thread_exits(small):
    program = """
rec = Recommender("itemcf.duckdb", engine="compiled")
def run_queries():
    threading.main_thread().join()
    print(rec.top_items("u3")[0].item_id, rec.recommend_all(1, users=["u3"])["item_id"][0])
    rec.build(similarity="ease")
    print(rec.similar("A")["item_id"][0])
threading.Thread(target=run_queries).start()
"""
    assert run_program(program) == ["B", "B", "B"]


def test_snapshot_opens_without_sys_executable(small, monkeypatch):
    monkeypatch.setattr(sys, "executable", "")
    with Recommender(small, snapshot=True) as recommender:
        assert len(recommender.similar("A")) == 2


@pytest.mark.parametrize("limit", ["1GB", "1234MB", "3.3GiB", "700MiB"])
def test_limits_are_restored_after_concurrent_calls(small, limit):
    with duckdb.connect(small) as user_connection:
        original_limits = user_connection.execute(
            f"SET threads = 3; SET memory_limit = '{limit}'; {LIMITS_QUERY}"
        ).fetchall()

        def run_queries(number):
            with Recommender(small, threads=5) as recommender:
                for _ in range(3):
                    recommender.sql("SELECT 1", threads=1 + number % 2, memory_limit=f"{200 + number}MB")

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(run_queries, range(8)))
        assert user_connection.execute(LIMITS_QUERY).fetchall() == original_limits


def test_overlapping_calls_preserve_snapshot_limits(small):
    with Recommender(small, snapshot=True, threads=3, memory_limit="1GB") as recommender:
        original_limits = recommender.sql(LIMITS_QUERY).to_dict()
        barrier = threading.Barrier(4)

        def run_queries(number):
            barrier.wait()
            recommender.recommend("u1", threads=number, memory_limit=f"{number}00MB")

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(run_queries, [1, 2, 4, 5]))
        assert recommender.sql(LIMITS_QUERY).to_dict() == original_limits


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["corrupt", "no model", "deleted"])
def test_snapshot_keeps_old_model_until_file_is_valid(cli, small, small_original, fault):
    run_query(small, "CREATE TABLE big AS SELECT hash(i) AS a FROM range(100000) AS t(i)", write=True)
    ((block,),) = run_query(small, "SELECT max(block_id) FROM pragma_storage_info('big')")
    with Recommender(small, snapshot=True) as recommender:
        if fault == "corrupt":
            with small.open("rb+") as file:
                file.seek(12_288 + block * 262_144 + 1000)
                file.write(b"corrupt")
        else:
            small.unlink()
        if fault == "no model":
            Path("new.csv").write_text("user,item\nu1,D\n")
            cli("load", "clicks", "new.csv").assert_success()
        assert recommender.similar("A")["item_id"].tolist() == ["B", "C"]
        expected = {"corrupt": "checksum", "no model": "no longer has a model", "deleted": "no database"}[fault]
        assert expected in recommender._connection.snapshot.refresh_error
        shutil.copy(small_original, small)
        recommender.similar("A")
        assert recommender._connection.snapshot.refresh_error is None


def wait_for_stable_version(manager):
    wait_until(lambda: manager.get_version() == manager.get_version())
    return manager.get_version()


@pytest.mark.parametrize("path", ["itemcf.duckdb", None])
def test_version_changes_only_on_write(small, path):
    manager = ConnectionManager(path, read_only=False, snapshot=False, resources=Resources())
    initial_version = wait_for_stable_version(manager)
    with manager.use_database(Resources()) as db:
        db.execute("FROM clicks")
    assert manager.get_version() == initial_version
    with manager.use_database(Resources(), writes=True) as db:
        db.execute(INSERT_CLICK)
        assert manager.get_version() != initial_version
    previous_version = wait_for_stable_version(manager)
    assert previous_version != initial_version
    if path:
        with duckdb.connect(small) as user_connection:
            for _ in range(20):
                user_connection.execute(INSERT_CLICK)
                version = manager.get_version()
                assert version != previous_version
                previous_version = version
    manager.close()


@pytest.mark.slow
def test_snapshot_version_changes_and_prepare_can_reject_copy(small):
    manager = ConnectionManager(small, read_only=False, snapshot=True, resources=Resources())
    click_counts = []

    def prepare(db):
        click_counts.append(db.fetch_value("SELECT count(*) FROM clicks"))
        if click_counts[-1] == 11:
            raise StorageError("Rejected by prepare.")

    manager.snapshot.prepare_copy = prepare
    for _ in range(2):
        previous_version = wait_for_stable_version(manager)
        run_query(small, INSERT_CLICK, write=True)
        assert manager.get_version() != previous_version
        with manager.use_database(Resources()) as db:
            assert db.fetch_value("SELECT count(*) FROM clicks") == 10
    assert (click_counts, manager.snapshot.refresh_error) == ([10, 11], "Rejected by prepare.")
    manager.close()


POOL_PROGRAM = """
import multiprocessing
from itemcf_db import Recommender

rec = Recommender("itemcf.duckdb", {option}=True)

def get_best_item(user):
    return rec.top_items(user, 1)[0].item_id

if __name__ == "__main__":
    print(get_best_item("u1"))
    with multiprocessing.Pool(2) as pool:
        print(*pool.map(get_best_item, ["u1", "u3"]))
        print(*(rows[0].item_id for rows in pool.map(rec.model("pages").top_items, ["u1", "u4"])))
"""


@pytest.mark.slow
@pytest.mark.parametrize("option", ["read_only", "snapshot"])
def test_reader_works_in_default_process_pool(cli, small, option):
    cli("build", "--similarity", "cosine", "--model", "pages").assert_success()
    Path("program.py").write_text(POOL_PROGRAM.format(option=option))
    process = subprocess.run(
        [sys.executable, "-u", "program.py"], capture_output=True, text=True, timeout=TIMEOUT_SECONDS
    )
    assert (process.stdout.split(), process.stderr) == (["C", "C", "B", "C", "E"], "")


def test_pickling_writer_error(small):
    with Recommender(small) as recommender, pytest.raises(StorageError, match="read_only=True"):
        pickle.dumps(recommender)

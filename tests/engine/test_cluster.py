"""--scheduler, with a Dask cluster of local processes."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from distributed import Client, LocalCluster, WorkerPlugin

import itemcf_db
from itemcf_db.engine import cluster, executors
from tests.helpers.cli import TIMEOUT_SECONDS, digest_tables, run_query, start_command, wait_for_command, wait_until

EXPORT_COMMAND = ("export", "recommendations", "out.csv", "--engine", "compiled")
NEIGHBORS_QUERY = "FROM neighbors ORDER BY ALL"
BUILD_COMMAND = ("build", "--similarity", "balanced", "--k", 30, "--engine", "compiled")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=str(tmp_path_factory.mktemp("dask")),
        ) as local_cluster,
        Client(local_cluster, set_as_default=False) as client,
    ):
        yield client


def create_crash_plugin(marker_file):
    class CrashOnSecondBlock(WorkerPlugin):
        """Kills the first worker that starts its second block."""

        name = "crash"
        started_count = 0

        def transition(self, key, start, finish, **_):
            self.started_count += finish == "executing"
            if self.started_count == 2:
                try:
                    marker_file.touch(exist_ok=False)
                except FileExistsError:
                    return
                os.kill(os.getpid(), signal.SIGKILL)

    return CrashOnSecondBlock()


@pytest.mark.slow
@pytest.mark.parametrize("kills_worker", [False, True])
def test_cluster_matches_local_threads(cli, large, client, tmp_path, kills_worker):
    cli(*BUILD_COMMAND).assert_success()
    cli(*EXPORT_COMMAND).assert_success()
    expected = run_query(large, NEIGHBORS_QUERY), Path("out.csv").read_bytes()
    Path("out.csv").unlink()
    cli("build", "--similarity", "none").assert_success()
    for command in (BUILD_COMMAND, EXPORT_COMMAND):
        client.wait_for_workers(2)
        marker_file = tmp_path / f"killed in {command[0]}"
        if kills_worker:
            client.register_plugin(create_crash_plugin(marker_file))
        cli(*command, "--scheduler", client.scheduler.address).assert_success()
        assert marker_file.exists() == kills_worker
    assert (run_query(large, NEIGHBORS_QUERY), Path("out.csv").read_bytes()) == expected


@pytest.mark.slow
def test_cluster_fit_matches_local_threads(cli, fitted, client):
    queries = ("FROM signals", "FROM cf_model.signal_neighbors ORDER BY ALL", NEIGHBORS_QUERY)
    cli(*EXPORT_COMMAND).assert_success()
    expected = [run_query(fitted, sql) for sql in queries], Path("out.csv").read_bytes()
    client.wait_for_workers(2)
    for command in (["build"], EXPORT_COMMAND):
        cli(*command, "--scheduler", client.scheduler.address).assert_success()
    assert ([run_query(fitted, sql) for sql in queries], Path("out.csv").read_bytes()) == expected


def test_job_is_scattered_again_after_last_replica_is_lost(client):
    class AdditionJob:
        def run(self, first, second=0):
            return first + second

    def list_replica_workers():
        (workers,) = [workers for key, workers in client.who_has().items() if key.startswith("AdditionJob") and workers]
        return list(workers)

    def has_single_replica():
        client.amm.run_once()  # Dask's active memory manager otherwise runs every two seconds.
        return len(list_replica_workers()) == 1

    client.wait_for_workers(2)
    with executors.KernelExecutor(1, client.scheduler.address).distribute_job(AdditionJob()) as (submit, worker_count):
        assert (submit(1, second=2).result(TIMEOUT_SECONDS), worker_count) == (3, 2)
        wait_until(has_single_replica)
        (pid,) = client.run(os.getpid, workers=list_replica_workers()).values()
        os.kill(pid, signal.SIGKILL)
        futures = [submit(number) for number in range(6)]
        assert [future.result(TIMEOUT_SECONDS) for future in futures] == list(range(6))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mismatched_role", "problem"),
    [("scheduler", "lacks"), ("worker", "lacks"), ("scheduler", "has another"), ("worker", "has another")],
)
def test_cluster_version_mismatch_error(small, tmp_path, mismatched_role, problem):
    package_copy = shutil.copytree(Path(itemcf_db.__file__).parent, tmp_path / "other" / "itemcf_db")
    with (package_copy / "engine" / "join_job.py").open("a") as file:
        file.write("CHANGED = True\n")
    setup_code = "sys.modules['itemcf_db'] = None" if problem == "lacks" else "sys.path.insert(0, 'other')"
    local_flags = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")

    def start_dask_process(role, *flags):
        program = f"import sys; {setup_code if role == mismatched_role else 'pass'}; "
        program += f"from distributed.cli.dask_{role} import main; main()"
        command = [sys.executable, "-c", program, *local_flags, "--scheduler-file", "scheduler.json", *flags]
        stack.callback(stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL)).kill)

    def read_scheduler_address():
        with suppress(OSError, ValueError):
            return json.loads(Path("scheduler.json").read_text())["address"]

    original_digest = digest_tables(small)
    with ExitStack() as stack:
        start_dask_process("scheduler", "--port", "0")
        start_dask_process("worker", "--no-nanny", "--nthreads", "1", "--local-directory", "dask")
        wait_until(read_scheduler_address)
        with Client(read_scheduler_address(), set_as_default=False) as new_client:
            new_client.wait_for_workers(1, timeout=TIMEOUT_SECONDS)
        result = wait_for_command(start_command("build", "--scheduler", read_scheduler_address()))
    result.assert_error(f"the {mismatched_role}", problem, "Install the same version")
    assert len(result.err.splitlines()) == 1
    assert digest_tables(small) == original_digest


@pytest.mark.slow
def test_unreachable_scheduler_error(cli, small, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT_SECONDS", 1)
    original_digest = digest_tables(small)
    with socket.socket() as bound_socket:  # It reserves a port, and does not listen.
        bound_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{bound_socket.getsockname()[1]}"
        cli("build", "--scheduler", address).assert_error(address, "Check")
    assert digest_tables(small) == original_digest

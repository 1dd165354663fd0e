"""A load test of `serve` with wrk on loopback. The baseline is an empty FastAPI route under the same load."""

import json
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import datasets
from benchmarks.databases import MODEL_OPTIONS, copy_database, ensure_built_database
from benchmarks.datasets import WORK_DIRECTORY
from benchmarks.formatting import format_duration, format_ratio, format_table
from benchmarks.timing import CLI

WRK_SCRIPT = Path(__file__).with_name("requests.lua")
BASELINE_SERVER_SCRIPT = Path(__file__).with_name("empty_route.py")
URL_PATHS_FILE = WORK_DIRECTORY / "paths.txt"
CONNECTION_COUNT = 4
MAX_USERS = 20_000
ROUND_COUNT = 3
ROUND_SECONDS = 1
TIMEOUT_SECONDS = 300
ITEM_FILTER = "stock > 0"
CATEGORY_CAP_PARAMETER = "max_per=categories=2"


class LoadResult(NamedTuple):
    request_count: int
    failure_count: int
    seconds: float
    p99_seconds: float

    @property
    def throughput(self) -> float:
        return self.request_count / self.seconds


class Comparison(NamedTuple):
    itemcf: LoadResult
    baseline: LoadResult


def run_serving(dataset_names: Sequence[str] = ("ML-1M", "Globo", "20M")) -> str:
    if not shutil.which("wrk"):
        raise SystemExit("The suite `serving` requires the program wrk on PATH.")
    rows = []
    with _start_server(sys.executable, BASELINE_SERVER_SCRIPT) as baseline_port:
        for dataset, model in product(dataset_names, MODEL_OPTIONS):
            for scenario, comparison in _run_scenarios(dataset, model, baseline_port).items():
                rows.append([dataset, model, scenario, *_format_comparison(comparison)])
    baseline_columns = ["the empty route's", "ratio"]
    header = ["data", "model", "when", "requests a second", *baseline_columns, "p99", *baseline_columns, "failed"]
    return format_table(header, rows)


def _run_scenarios(dataset: str, model: str, baseline_port: int) -> dict[str, Comparison]:
    users = datasets.read_relation(dataset).project("user_id").distinct().order("hash(user_id)").limit(MAX_USERS)
    url_paths = [f"/recommend?user={user_id}&{CATEGORY_CAP_PARAMETER}" for (user_id,) in users.fetchall()]
    URL_PATHS_FILE.write_text("\n".join(url_paths))
    database = copy_database(ensure_built_database(dataset, model))
    wait_one_round = partial(time.sleep, ROUND_SECONDS)

    itemcf_rounds = []
    baseline_rounds = []
    with _start_server(CLI, "serve", "--db", database, "--port", "0", "--where", ITEM_FILTER) as port:
        assert len(_fetch_json(port, url_paths[0])) == 10
        for _ in range(ROUND_COUNT):
            itemcf_rounds.append(_run_load_test(port, wait_one_round))
            baseline_rounds.append(_run_load_test(baseline_port, wait_one_round))
        itemcf_during_build = _run_load_test(port, partial(_rebuild_and_wait_for_reload, database, port))
    # A build competes with any server for CPU, so the baseline is measured during a build too.
    baseline_during_build = _run_load_test(baseline_port, partial(_rebuild_model, database))
    return {
        "steady": Comparison(_select_median_round(itemcf_rounds), _select_median_round(baseline_rounds)),
        "across a rebuild": Comparison(itemcf_during_build, baseline_during_build),
    }


@contextmanager
def _start_server(*command: str | Path) -> Iterator[int]:
    """Start a server process, and yield the loopback port that it reports on stderr."""
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield _read_port(server)
        finally:
            server.terminate()


def _read_port(server: subprocess.Popen[str]) -> int:
    lines = []
    for line in server.stderr:
        if address := re.search(r"127\.0\.0\.1:(\d+)", line):
            return int(address[1])
        lines.append(line)
    raise RuntimeError(f"{server.args} exited before it reported a port: {''.join(lines)}")


def _fetch_json(port: int, url_path: str) -> Any:
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("GET", url_path)
        return json.load(connection.getresponse())


def _run_load_test(port: int, concurrent_task: Callable[[], object]) -> LoadResult:
    """Request the paths in URL_PATHS_FILE until `concurrent_task` returns."""
    flags = ["-t1", f"-c{CONNECTION_COUNT}", f"-d{TIMEOUT_SECONDS}s", "--timeout", "10s", "-s", WRK_SCRIPT]
    command = ["wrk", *flags, f"http://127.0.0.1:{port}", "--", URL_PATHS_FILE]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as wrk:
        try:
            concurrent_task()
        finally:
            wrk.send_signal(signal.SIGINT)  # wrk then stops, and prints its totals.
        totals_line = wrk.stdout.read().splitlines()[-1]
    request_count, failure_count, microseconds, p99_microseconds = map(int, totals_line.split())
    return LoadResult(request_count, failure_count, microseconds / 1e6, p99_microseconds / 1e6)


def _select_median_round(rounds: list[LoadResult]) -> LoadResult:
    """Return the round with the median throughput, with the `failure_count` of all the rounds."""
    median_round = sorted(rounds, key=lambda result: result.throughput)[len(rounds) // 2]
    return median_round._replace(failure_count=sum(result.failure_count for result in rounds))


def _rebuild_model(database: Path) -> None:
    subprocess.run([CLI, "build", "--db", database], check=True, capture_output=True)


def _rebuild_and_wait_for_reload(database: Path, port: int) -> None:
    old_built_at = _fetch_json(port, "/health")["built_at"]
    deadline = time.monotonic() + TIMEOUT_SECONDS
    _rebuild_model(database)
    while _fetch_json(port, "/health")["built_at"] == old_built_at:
        if time.monotonic() > deadline:
            raise RuntimeError(f"The server did not load the new model within {TIMEOUT_SECONDS} seconds.")
        time.sleep(0.25)
    time.sleep(0.5)  # The load test includes the first requests to the new model.


def _format_comparison(comparison: Comparison) -> list[str]:
    itemcf, baseline = comparison
    return [
        f"{itemcf.throughput:,.0f}",
        f"{baseline.throughput:,.0f}",
        format_ratio(itemcf.throughput / baseline.throughput),
        format_duration(itemcf.p99_seconds),
        format_duration(baseline.p99_seconds),
        format_ratio(itemcf.p99_seconds / baseline.p99_seconds),
        f"{itemcf.failure_count} of {itemcf.request_count:,}",
    ]

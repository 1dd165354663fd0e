"""The time and memory of complete CLI processes, including their startup."""

import compileall
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from pathlib import Path

import itemcf_db
from benchmarks import datasets, peers
from benchmarks.databases import MODEL_OPTIONS, ensure_built_database, reset_database
from benchmarks.datasets import WORK_DIRECTORY
from benchmarks.formatting import format_duration, format_ratio, format_relative_duration, format_table
from benchmarks.timing import CLI, Cost, measure_alternating_times, measure_command

OUTPUT_PATH = WORK_DIRECTORY / "lists.parquet"
STARTUP_ROUND_COUNT = 11


def run_files(dataset_names: Sequence[str] = ("ML-1M", "Globo", "20M")) -> str:
    """Go from a CSV file to a Parquet file of lists."""
    _compile_bytecode()
    peer_names = peers.PEERS_BY_MEASURE["cosine"]
    rows = []
    for dataset in dataset_names:
        csv_path = datasets.ensure_csv(dataset)
        # The median of three runs excludes a first run with a cold kernel cache.
        itemcf_cost = _measure_median_cost(partial(_measure_pipeline, csv_path), run_count=3)
        row = [dataset, itemcf_cost]
        for peer in peer_names:
            measure_peer = partial(measure_command, sys.executable, peers.__file__, peer, csv_path, OUTPUT_PATH)
            peer_cost = _measure_median_cost(measure_peer, run_count=3 if dataset == "ML-1M" else 1)
            row.append(f"{peer_cost} ({format_ratio(peer_cost.seconds / itemcf_cost.seconds)})")
        rows.append(row)
    with tempfile.TemporaryDirectory() as cache_directory:
        cold_cost = _measure_pipeline(
            datasets.ensure_csv("ML-1M"), ITEMCF_CACHE=cache_directory, NUMBA_CACHE_DIR=cache_directory
        )
    rows.append(["ML-1M, cold cache", cold_cost, "", "", ""])
    return format_table(["data", "itemcf-db", *peer_names], rows)


def run_startup(dataset_names: Sequence[str] = ("ML-1M", "20M")) -> str:
    _compile_bytecode()
    rows = []
    for dataset, model in product(dataset_names, MODEL_OPTIONS):
        recommend = [CLI, "recommend", "--user", "42", "--db", ensure_built_database(dataset, model)]
        commands = [recommend, [*recommend, "--format", "json"], [sys.executable, "-c", "import duckdb, typer"]]
        runners = [partial(subprocess.run, command, check=True, capture_output=True) for command in commands]
        table_seconds, json_seconds, import_seconds = measure_alternating_times(runners, STARTUP_ROUND_COUNT)
        cells = [format_relative_duration(seconds, import_seconds) for seconds in (table_seconds, json_seconds)]
        rows.append([dataset, model, *cells, format_duration(import_seconds)])
    header = ["data", "model", "`recommend --user 42`", "with `--format json`", "`import duckdb, typer`"]
    return format_table(header, rows)


def run_scale(dataset_names: Sequence[str] = ("1M", "10M", "100M")) -> str:
    rows = []
    for dataset in dataset_names:
        step_costs = _measure_pipeline_steps(datasets.ensure_timed_parquet(dataset), "auto", "--memory-limit", "4GB")
        join_row_count = datasets.count_self_join_rows(dataset)
        nanoseconds_per_row = _sum_costs(step_costs).seconds / join_row_count * 1e9
        rows.append([dataset, f"{join_row_count / 1e9:.2f}G", *step_costs, f"{nanoseconds_per_row:.2f} ns"])
    return format_table(["events", "joined rows", "load", "build", "export", "total a joined row"], rows)


def _measure_pipeline_steps(input_path: Path, similarity: str, *flags: str, **environment: str) -> list[Cost]:
    """Return the costs of `load`, `build` and `export` on a new database."""
    database = reset_database()
    steps = [
        ["load", "clicks", input_path],
        ["build", "--similarity", similarity],
        ["export", "recommendations", OUTPUT_PATH],
    ]
    return [measure_command(CLI, *arguments, "--db", database, *flags, **environment) for arguments in steps]


def _measure_pipeline(input_path: Path, **environment: str) -> Cost:
    return _sum_costs(_measure_pipeline_steps(input_path, "cosine", **environment))


def _sum_costs(costs: list[Cost]) -> Cost:
    """Return the cost of consecutive processes: the total time and the highest peak memory."""
    return Cost(sum(cost.seconds for cost in costs), max(cost.peak_megabytes for cost in costs))


def _measure_median_cost(measure: Callable[[], Cost], run_count: int) -> Cost:
    return sorted(measure() for _ in range(run_count))[run_count // 2]


def _compile_bytecode() -> None:
    """Write the .pyc files, as a package installation does."""
    compileall.compile_dir(Path(itemcf_db.__file__).parent, quiet=1)

"""Measures wall-clock time and peak memory, of functions and of commands."""

import multiprocessing
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks.formatting import format_duration

CLI = Path(sys.executable).with_name("itemcf-db")
TIME_BUDGET_SECONDS = 2.5  # A measurement starts no further run after this total time.
MEMORY_POLL_SECONDS = 0.002
BLOCK_STAGGER = 3


class Cost(NamedTuple):
    seconds: float
    peak_megabytes: float = 0

    def __str__(self) -> str:
        duration = format_duration(self.seconds)
        return f"{duration}, {self.peak_megabytes:,.0f} MB" if self.peak_megabytes else duration


def measure_time(function: Callable[[], object]) -> float:
    """Return the seconds that one call of `function` takes."""
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def measure_median_time(function: Callable[[], object], max_runs: int = 7) -> float:
    """Return the median seconds of up to `max_runs` calls, within TIME_BUDGET_SECONDS."""
    durations = []
    while len(durations) < max_runs and sum(durations) < TIME_BUDGET_SECONDS:
        durations.append(measure_time(function))
    return statistics.median(durations)


def measure_warm_time(function: Callable[[], object], max_runs: int = 5) -> float:
    """Like `measure_median_time`, after one warm-up call."""
    function()
    return measure_median_time(function, max_runs)


def measure_alternating_times(functions: Sequence[Callable[[], object]], round_count: int) -> list[float]:
    """Return the median seconds of each of `functions`. Each round calls all of them once."""
    rounds = [[measure_time(function) for function in functions] for _ in range(round_count)]
    return [statistics.median(durations) for durations in zip(*rounds, strict=True)]


def measure_interleaved_times[Input](
    functions: Mapping[str, Callable[[Input], object]], inputs: Sequence[Input], block_size: int = 50
) -> dict[str, float]:
    """Return the mean seconds per input of each of `functions`.

    The functions alternate after every `block_size` inputs, so that background load affects them equally.
    """
    total_seconds = dict.fromkeys(functions, 0.0)
    blocks = [inputs[start : start + block_size] for start in range(0, len(inputs), block_size)]
    for round_index in range(len(blocks)):
        for function_index, (name, function) in enumerate(functions.items()):
            # Consecutive functions get different blocks, so that one does not warm the CPU cache for the next.
            block = blocks[(round_index - function_index * BLOCK_STAGGER) % len(blocks)]
            start_time = time.perf_counter()
            for argument in block:
                function(argument)
            total_seconds[name] += time.perf_counter() - start_time
    return {name: seconds / len(inputs) for name, seconds in total_seconds.items()}


def read_memory_megabytes(field: str, pid: int | str = "self") -> float:
    """Return a field of /proc/<pid>/status, such as VmRSS."""
    status = Path(f"/proc/{pid}/status").read_text()
    kibibytes = int(status.partition(f"{field}:")[2].split()[0])
    return kibibytes * 1024 / 1e6


def read_peak_megabytes(pid: int | str = "self") -> float:
    """Return the peak resident memory. Unlike the value of `getrusage`, it is reset by `exec`."""
    return read_memory_megabytes("VmHWM", pid)


def call_in_subprocess[Result](function: Callable[..., Result], *arguments: object) -> Result:
    """Call a module-level `function` in a new interpreter.

    The start method is `spawn` instead of the default, `forkserver`, so that the worker inherits no memory or imports.
    """
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def measure_command(*command: object, **environment: str) -> Cost:
    """Run `command` once, with additional `environment` variables, and poll its peak memory."""
    start_time = time.perf_counter()
    peak_megabytes = 0.0
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, env=os.environ | environment
    ) as process:
        while process.poll() is None:
            try:
                peak_megabytes = read_peak_megabytes(process.pid)
            except OSError, IndexError:  # The process is exiting.
                continue
            time.sleep(MEMORY_POLL_SECONDS)
        if process.returncode:
            raise RuntimeError(f"{command} exited with status {process.returncode}: {process.stderr.read().decode()}")
    return Cost(time.perf_counter() - start_time, peak_megabytes)


def measure_cli_time(*arguments: object) -> float:
    """Return the median seconds of up to three runs of `itemcf-db` with `arguments`."""
    return measure_median_time(lambda: measure_command(CLI, *arguments), max_runs=3)

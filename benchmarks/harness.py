"""Measuring one contender in a process of its own. Peak memory needs Linux."""

import ctypes
import gc
import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

# Prepares, untimed, and returns the work. The work may return its answer, for comparison.
Contender = Callable[[], Callable[[], float | None]]

RUNS, SECONDS = 5, 6.0


@dataclass(frozen=True)
class Row:
    work: str
    size: str
    ours: Contender
    baseline: Contender
    against: str
    # The baseline does only this part of the work, and its time is scaled up.
    share: float = 1.0
    # Of the answers, relative; None where they are not meant to agree.
    tolerance: float | None = None
    # The work starts a process, and answers with that one's peak memory.
    whole_process: bool = False


@dataclass(frozen=True)
class Measurement:
    seconds: float
    cpu_seconds: float
    megabytes: float | None
    answer: float | None
    runs: int


def status_megabytes(key: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(key)) * 1024 / 1e6


def _start_peak() -> float | None:
    """The memory in use, from which the peak is now counted."""
    if sys.platform != "linux":
        return None
    gc.collect()
    # What the preparation freed would otherwise serve the work unseen.
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
    Path("/proc/self/clear_refs").write_text("5")
    return status_megabytes("VmRSS")


def _measure(contender: Contender) -> Measurement:
    # MMEngine logs to standard output, where the table goes.
    os.dup2(2, 1)
    work, times, answers = contender(), [], []
    before = _start_peak()
    while len(times) <= RUNS and sum(wall for wall, _ in times[1:] or times) < SECONDS:
        start = time.perf_counter(), time.process_time()
        answers.append(work())
        times.append((time.perf_counter() - start[0], time.process_time() - start[1]))
    peak = None if before is None else status_megabytes("VmHWM") - before
    # The first run only warms up, unless it alone used up the time.
    walls, cpus = zip(*(times[1:] or times), strict=True)
    middle = statistics.median
    return Measurement(middle(walls), middle(cpus), peak, answers[0], len(walls))


def measure(contender: Contender) -> Measurement:
    context = multiprocessing.get_context("forkserver")
    # Imports take longer than most of the work.
    context.set_forkserver_preload(["benchmarks.rows"])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(_measure, contender).result()

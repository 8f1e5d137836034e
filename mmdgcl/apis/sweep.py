"""Trains and tests each run of a sweep in a process of its own, so that a crash ends only that."""

import os
import re
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from filelock import FileLock

from mmdgcl.errors import InputError
from mmdgcl.experiments.sweep.fingerprints import Fingerprints
from mmdgcl.experiments.sweep.plan import Sweep
from mmdgcl.experiments.sweep.report import Outcome, SweepResult
from mmdgcl.experiments.sweep.run import Run, write_record
from mmdgcl.suggestions import suggest

__all__ = ["Sweep", "SweepResult", "run_sweep"]

_ERROR_LINE = re.compile(r"^(?:\[rank\d+\]: )?(?:mmdgcl: error: (.*)|([\w.]*Error: .*))", re.M)
# yapf, which lays out a config, is not thread-safe.
_PREPARING = threading.Lock()


def _reason(log: Path, code: int) -> str:
    """The last error in the log, which comes before a launcher's own complaint."""
    lines = [ours or other for ours, other in _ERROR_LINE.findall(log.read_text(errors="replace"))]
    lines = [line for line in lines if "ChildFailedError" not in line]
    return lines[-1][:300] if lines else f"ended with status {code}"


def _execute(run: Run, via: Sequence[str], launcher: str, stop: threading.Event) -> None:
    run.folder.mkdir(parents=True, exist_ok=True)
    # Another sweep may share the run.
    with FileLock(run.folder / ".sweep-lock"):
        if stop.is_set() or (run.reusable and "scores" in run.record()):
            return
        with _PREPARING:
            run.prepare()
        with run.log.open("wb") as log:
            command = [*via, "sweep", str(run.config), "--job", "--launcher", launcher]
            code = subprocess.call(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        if not run.result.is_file() and not stop.is_set():
            write_record(run.result, error=_reason(run.log, code))


def run_sweep(
    sweep: Sweep,
    work_dir: str | os.PathLike[str] = "work_dirs/sweeps",
    *,
    rows: Sequence[str] = (),
    across: Sequence[str] = (),
    jobs: int = 1,
    via: Sequence[str] = (),
    launcher: str = "none",
    dry_run: bool = False,
    progress: Callable[[str], None] = lambda line: None,
) -> SweepResult:
    """Runs what has not finished, failed runs too, and writes the table after each run.

    Args:
        rows, across: Run only these; the table still shows all that has finished.
        jobs: Runs at a time.
        via: The command that stands for `mmdgcl` in each run, such as a launcher's.
        launcher: MMEngine's name for that launcher, unless `via` passes it itself.
        dry_run: Run nothing.
    """
    if jobs < 1:
        raise InputError(f"Cannot do {jobs} runs at a time; ask for at least one.")
    if launcher != "none" and not via:
        raise InputError(
            "A sweep starts the launcher itself, once for each run. Use tools/dist_sweep.sh or "
            "tools/slurm_sweep.sh, or give the launcher's command in --via."
        )
    for names, known in ((rows, sweep.rows), (across, sweep.across)):
        if unknown := [name for name in names if name not in known]:
            raise InputError(f"The sweep has no {unknown[0]!r}. {suggest(unknown[0], known)}")
    work_dir = Path(work_dir)
    fingerprints = Fingerprints(work_dir)
    cells = sweep.cells()
    seeds: Sequence[int | None] = [*sweep.seeds] or [None]
    runs = [(cell, Run(cell.cfg, seed, work_dir, fingerprints)) for seed in seeds for cell in cells]

    def report() -> SweepResult:
        outcomes = [
            Outcome(c.row, c.across, r.seed, r.folder, *map(r.record().get, ("scores", "error")))
            for c, r in runs
        ]
        result = SweepResult(sweep, outcomes, work_dir)
        result.write()
        return result

    result, stop = report(), threading.Event()
    wanted = [
        (cell, run)
        for cell, run in runs
        if cell.row in (rows or sweep.rows) and (not across or cell.across in across)
    ]
    if dry_run:
        return result
    progress(f"{len(wanted)} runs; each logs to job-*.log in its folder under {work_dir}")
    via = via or [sys.executable, "-m", "mmdgcl"]
    with ThreadPoolExecutor(jobs) as pool:
        started = {
            pool.submit(_execute, run, via, launcher, stop): (cell, run) for cell, run in wanted
        }
        try:
            for number, future in enumerate(as_completed(started), 1):
                future.result()
                cell, run = started[future]
                error = run.record().get("error")
                state = f"failed: {error} See {run.log}" if error else "done"
                name = " ".join(filter(None, (cell.row, cell.across)))
                progress(f"[{number}/{len(wanted)}] {name}, seed {run.seed}: {state}")
                result = report()
        finally:
            stop.set()
    return result

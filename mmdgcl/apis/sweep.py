"""Trains and tests each run of a sweep in a process of its own, so that a crash ends only that."""

import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

from mmdgcl.errors import InputError
from mmdgcl.experiments.store import Busy, Store
from mmdgcl.experiments.sweep.plan import Sweep
from mmdgcl.experiments.sweep.report import Outcome, SweepResult
from mmdgcl.experiments.sweep.run import Run
from mmdgcl.suggestions import suggest

__all__ = ["Sweep", "SweepResult", "run_sweep"]


def _execute(runs: Sequence[Run], jobs: int, *how: Any) -> Iterator[tuple[Run, bool]]:
    """Yield each run when it has ended, and whether it had to run. Closing this stops the jobs."""
    todo = list(runs)
    running: dict[Run, tuple[ExitStack, Any]] = {}
    with ExitStack() as everything:
        while todo or running:
            for run in list(todo):
                # A run that another sweep is doing gets its turn later.
                with suppress(Busy):
                    if len(running) < jobs:
                        held = everything.enter_context(ExitStack())
                        running[run] = held, held.enter_context(run.started(*how))
                        todo.remove(run)
            ended = [run for run, (_, job) in running.items() if not job or job.poll() is not None]
            for run in ended:
                held, job = running.pop(run)
                held.close()
                yield run, job is not None
            if not ended:
                time.sleep(0.2)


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
    """Do the runs that have not finished, failed ones too, and write the table after each.

    An interrupt stops the running jobs, which the next call resumes.

    Args:
        sweep: From `Sweep.load`.
        work_dir: For the runs and the table.
        rows: Run only these rows; the table still shows all that has finished.
        across: Likewise for the second axis.
        jobs: Runs at a time.
        via: The command that stands for `mmdgcl` in each run, such as a launcher's.
        launcher: MMEngine's name for that launcher, unless `via` passes it itself.
        dry_run: Run nothing.
        progress: Gets a line for each run that ends.

    Returns:
        Each run's outcome. A failed run raises nothing, and is listed in `failed`.

    Raises:
        InputError: The sweep or an argument has a mistake.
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
    store, cells = Store(Path(work_dir)), sweep.cells()
    seeds: Sequence[int | None] = [*sweep.seeds] or [None]
    runs = {Run(cell.cfg, seed, store): cell for seed in seeds for cell in cells}
    wanted = [
        run
        for run, cell in runs.items()
        if cell.row in (rows or sweep.rows) and (not across or cell.across in across)
    ]

    def outcome(run: Run) -> Outcome:
        cell, record = runs[run], run.record()
        found = record.get("scores"), record.get("error"), record.get("draws"), run.images
        return Outcome(cell.row, cell.across, run.seed, run.folder, *found)

    outcomes = {run: outcome(run) for run in runs}
    result = SweepResult(sweep, list(outcomes.values()), store.work_dir)
    with store.reporting(result.path("md").name, result.path("csv").name) as folder:
        result.write(folder)
    skipped = Counter({"not asked for": len(runs) - (not dry_run) * len(wanted)})
    if not dry_run:
        progress(f"{len(wanted)} runs; each logs to job-*.log in its folder under {work_dir}")
        how = via or [sys.executable, "-m", "mmdgcl"], launcher
        with closing(_execute(wanted, jobs, *how)) as ended:  # type: ignore[type-var]
            for number, (run, ran) in enumerate(ended, 1):
                # Rows with equal settings share a record.
                outcomes |= {each: outcome(each) for each in runs if each.result == run.result}
                skipped["finished before"] += not ran
                error, cell = outcomes[run].error, runs[run]
                state = f"failed: {error} See {run.log}" if error else "done"
                name = " ".join(filter(None, (cell.row, cell.across)))
                progress(f"[{number}/{len(wanted)}] {name}, seed {run.seed}: {state}")
                result.outcomes = list(outcomes.values())
                result.write(store.work_dir)
    reasons = "".join(f"; skipped {count} {why}" for why, count in (+skipped).items())
    ran_now = len(runs) - skipped.total()
    result.notes = [f"Ran {ran_now} of {len(runs)} runs{reasons}; {len(result.failed)} failed."]
    unread = {name: why for run in wanted for name, why in run.skipped.items()}
    result.notes += [f"Skipped the test set {name}. {why}" for name, why in unread.items()]
    return result

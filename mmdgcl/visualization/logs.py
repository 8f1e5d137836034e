"""Losses and scores from MMEngine's JSON logs, as curves."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mmdgcl.errors import InputError
from mmdgcl.suggestions import suggest
from mmdgcl.visualization.figure import plain_text, save_figure

# For each key, what its steps count and its value at each step.
Curves = dict[str, tuple[str, dict[int, float]]]


def _records(path: Path) -> list[dict]:
    records = []
    for line in path.read_bytes().splitlines():
        # A running or killed job leaves half a line.
        with suppress(ValueError, RecursionError):
            records.append(json.loads(line))
    return [r for r in records if isinstance(r, dict) and isinstance(r.get("step"), int)]


def read_curves(run: str | os.PathLike[str]) -> Curves:
    """Read a work directory, one of its `TIMESTAMP` folders, or a JSON log.

    A resumed run continues the one before it; a new run replaces it.

    Raises:
        InputError: No training has been logged there.
    """
    run = Path(run)
    found = [*run.glob("vis_data/scalars.json"), *run.glob("*/vis_data/scalars.json")]
    curves: Curves = {}
    for records in map(_records, [run] if run.is_file() else sorted(found)):
        # A test's log has scores, and no steps of training.
        if not any("lr" in record for record in records):
            continue
        by_epoch = any("epoch" in record for record in records)
        for record in records:
            step, unit = record["step"], "epoch" if by_epoch and "lr" not in record else "iteration"
            for key, value in record.items():
                if key not in ("step", "iter", "epoch") and isinstance(value, int | float):
                    values = curves.setdefault(key, (unit, {}))[1]
                    while values and next(reversed(values)) >= step:
                        values.popitem()
                    values[step] = value
    if not curves:
        raise InputError(f"{run} has no log of training; give a run's work directory.")
    return curves


def plot_logs(runs: Sequence[str], keys: Sequence[str], out: str | os.PathLike[str]) -> Figure:
    """Draw a panel for each key, with a curve for each run, into `out`.

    Raises:
        InputError: A run has no log, or no run has one of the keys.
    """
    logs = {run: read_curves(run) for run in runs}
    known = {key for curves in logs.values() for key in curves}
    figure = Figure(figsize=(4.5 * len(keys), 3.4), layout="constrained")
    for key, axes in zip(keys, figure.subplots(1, len(keys), squeeze=False)[0], strict=True):
        if key not in known:
            raise InputError(f"The logs have no {key!r}. {suggest(key, known)}")
        for index, (run, curves) in enumerate(logs.items()):
            if key in curves:
                unit, values = curves[key]
                style = "o-" if len(values) < 30 else "-"
                axes.plot(
                    [*values],
                    [*values.values()],
                    style,
                    color=f"C{index % 10}",
                    label=plain_text(run),
                )
                axes.set(xlabel=unit, ylabel=plain_text(key))
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
        axes.legend(fontsize="small")
    return save_figure(figure, out)

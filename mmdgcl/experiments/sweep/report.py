"""A sweep's table, as Markdown and as CSV."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from mmdgcl.experiments.sweep.plan import Sweep
from mmdgcl.io.atomic import atomic_path
from mmdgcl.io.records import RecordWriter, printable

COLUMNS = ("row", "score", "mean", "std", "seeds", "failed", "paper")


@dataclass
class Outcome:
    """One run, as it stands. It has `scores` if it finished, and an `error` if it failed."""

    row: str
    across: str
    seed: int
    folder: Path
    scores: Mapping[str, float] | None
    error: str | None

    @property
    def prefix(self) -> str:
        return f"{self.across}/" if self.across else ""


def _markdown(rows: Sequence[Sequence[str]]) -> str:
    def text(cell: str) -> str:
        return re.sub(r"[\\`*|<>\[\]&]|(?<![^\W_])_", r"\\\g<0>", printable(cell))

    lines = [f"| {' | '.join(map(text, row))} |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]]) + "\n"


def _number(value: float | None, digits: int) -> str:
    return "" if value is None else f"{value:.{digits}f}"


@dataclass
class SweepResult:
    sweep: Sweep
    outcomes: list[Outcome]
    work_dir: Path

    @property
    def failed(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.error]

    @property
    def rows(self) -> list[str]:
        """Those that only the paper has are quoted."""
        return list(dict.fromkeys([*self.sweep.paper, *self.sweep.rows]))

    @property
    def columns(self) -> list[str]:
        found = (run.prefix + key for run in self.outcomes for key in run.scores or {})
        tested = (key for key in found if "train" not in key.split("/")[:-1])
        return list(self.sweep.columns or dict.fromkeys(tested))

    def cell(self, row: str, column: str) -> dict[str, Any]:
        """A row of the CSV file. The mean is over the seeds that finished with this score."""
        runs = [run for run in self.outcomes if run.row == row and column.startswith(run.prefix)]
        found = ((run.scores or {}).get(column.removeprefix(run.prefix)) for run in runs)
        values = [value for value in found if value is not None]
        return {
            "row": row,
            "score": column,
            "mean": fmean(values) if values else None,
            "std": stdev(values) if len(values) > 1 else None,
            "seeds": len(values),
            "failed": sum(run.error is not None for run in runs),
            "paper": dict(zip(self.columns, self.sweep.paper.get(row, ()), strict=False)).get(
                column
            ),
        }

    def _texts(self, row: str, column: str) -> list[str]:
        cell = self.cell(row, column)
        digits = 3 if 0 < abs(cell["mean"] or 0) < 1 else 1
        ours = " ± ".join(filter(None, (_number(cell[key], digits) for key in ("mean", "std"))))
        if cell["failed"]:
            ours = f"{ours} ({cell['failed']} failed)" if ours else "failed"
        paper = ["" if cell["paper"] is None else str(cell["paper"])] if self.sweep.paper else []
        return [ours or ("-" if row in self.sweep.rows else "quoted"), *paper]

    def table(self) -> str:
        flip = self.sweep.transpose
        down, along = (self.columns, self.rows) if flip else (self.rows, self.columns)
        beside = ["paper"] if self.sweep.paper else []
        lines = [["", *(text for name in along for text in (name, *beside))]]
        for first in down:
            pairs = ((second, first) if flip else (first, second) for second in along)
            lines.append([first, *(text for pair in pairs for text in self._texts(*pair))])
        return _markdown(lines)

    def path(self, suffix: str) -> Path:
        return self.work_dir / f"{self.sweep.name}.{suffix}"

    def write(self) -> None:
        runs = [["Run", "Seed", "State", "Folder"]]
        for run in self.outcomes:
            state = f"failed: {run.error}" if run.error else "done" if run.scores else "not run"
            runs.append([run.prefix + run.row, str(run.seed), state, run.folder.name])
        note = "Cells are means over seeds, ± their standard deviation; - was not measured."
        with atomic_path(self.path("md")) as partial:
            partial.write_text(f"{self.table()}\n{note}\n\n{_markdown(runs)}", encoding="utf-8")
        with (
            atomic_path(self.path("csv")) as partial,
            partial.open("w", newline="", encoding="utf-8") as file,
        ):
            writer = RecordWriter(file, "csv", dict.fromkeys(COLUMNS, ""))
            for row in self.rows:
                for column in self.columns:
                    writer.write(self.cell(row, column))

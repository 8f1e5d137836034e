"""A sweep's table, as Markdown and as CSV."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from mmdgcl.experiments.sweep.plan import MEAN, Sweep
from mmdgcl.experiments.tables import LEGEND, Estimate, with_draws, write_csv
from mmdgcl.io.atomic import atomic_path
from mmdgcl.io.records import printable

COLUMNS = (
    *("row", "score", "mean", "std", "seeds", "failed", "paper", "low", "high"),
    *("versus", "difference", "difference_low", "difference_high"),
)


@dataclass
class Outcome:
    """One run, as it stands.

    Attributes:
        scores: If it finished.
        error: If it failed.
        draws: The bootstrap samples of those scores that have them.
        images: For each test set, a digest that is equal where two runs saw the same images.
    """

    row: str
    across: str
    seed: int
    folder: Path
    scores: dict[str, float] | None
    error: str | None
    draws: dict[str, list[float]] | None = None
    images: dict[str, str] = field(default_factory=dict)

    @property
    def prefix(self) -> str:
        """What goes before its scores in the columns' names."""
        return f"{self.across}/" if self.across else ""


def _markdown(rows: Sequence[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]]) + "\n"


def _escaped(name: str) -> str:
    return re.sub(r"[\\`*|<>\[\]&]|(?<![^\W_])_", r"\\\g<0>", printable(name))


@dataclass
class SweepResult:
    """A sweep's runs, and the table that they make.

    Attributes:
        sweep: The sweep.
        outcomes: Each run's `row`, `across`, `seed` and `folder`, with its `scores` or its `error`.
        work_dir: Where the runs and the table are.
        notes: What the command ran and skipped, a sentence each.
    """

    sweep: Sweep
    outcomes: list[Outcome]
    work_dir: Path
    notes: list[str] = field(default_factory=list)

    @property
    def failed(self) -> list[Outcome]:
        """The runs that failed."""
        return [outcome for outcome in self.outcomes if outcome.error]

    @property
    def rows(self) -> list[str]:
        """The rows' names, with those that only the paper has."""
        return list(dict.fromkeys([*self.sweep.paper, *self.sweep.rows, *self._mean]))

    @property
    def columns(self) -> list[str]:
        """The sweep's columns, or else every score of testing."""
        found = (run.prefix + key for run in self.outcomes for key in run.scores or {})
        tested = (key for key in found if "train" not in key.split("/")[:-1])
        return list(self.sweep.columns or dict.fromkeys(tested))

    @property
    def versus(self) -> str:
        """The row that the others are compared with."""
        return self.sweep.versus or next(iter(self.sweep.rows))

    @property
    def _mean(self) -> list[str]:
        return [MEAN] * self.sweep.mean

    def _runs(self, row: str, column: str) -> Iterator[tuple[Outcome, str]]:
        for run in self.outcomes:
            if run.row == row and column.startswith(run.prefix):
                yield run, column.removeprefix(run.prefix)

    def _seeds(self, row: str, column: str) -> list[list[float]]:
        """Under each seed that has it, the score followed by its bootstrap samples."""
        by_row = [
            {
                run.seed: with_draws(run.scores[key], (run.draws or {}).get(key))
                for run, key in self._runs(name, column)
                if run.scores and key in run.scores
            }
            for name in (self.sweep.rows if row in self._mean else [row])
        ]
        # A mean of only some folds would pass for that of all.
        whole = [seed for seed in by_row[0] if all(seed in each for each in by_row)]
        return [np.mean([each[seed] for each in by_row], axis=0).tolist() for seed in whole]

    def difference(self, row: str, versus: str, column: str) -> Estimate:
        """Return one row's mean score less another's.

        Args:
            row: The row's name.
            versus: The name of the row to subtract.
            column: The score, such as `shb/mae`.

        Returns:
            The difference, with a paired bootstrap interval if both were tested on the same images.
        """
        ours, theirs = (self._seeds(name, column) for name in (row, versus))
        if not (ours and theirs) or row in (versus, *self._mean):
            return Estimate()
        seen = [
            [run.images[name] for name in key.split("/") if name in run.images] or run.images
            for name in (row, versus)
            for run, key in self._runs(name, column)
        ]
        sampled = np.mean(ours, axis=0) - np.mean(theirs, axis=0)
        return Estimate.of(sampled if all(each == seen[0] for each in seen) else sampled[:1])

    def cell(self, row: str, column: str) -> dict[str, Any]:
        """Return a line of the CSV file. Its mean is over the seeds that have the score."""
        seeds = self._seeds(row, column)
        mean, std, low, high = Estimate.mean(seeds)
        failed = sum(run.error is not None for run, _ in self._runs(row, column))
        paper = dict(zip(self.columns, self.sweep.paper.get(row, ()), strict=False)).get(column)
        change, _, *bounds = self.difference(row, self.versus, column)
        compared = None if change is None else self.versus, change, *bounds
        values = row, column, mean, std, len(seeds), failed, paper, low, high, *compared
        return dict(zip(COLUMNS, values, strict=True))

    def _texts(self, row: str, column: str, difference: bool) -> list[str]:
        cell = self.cell(row, column)
        digits = 3 if 0 < abs(cell["mean"] or 0) < 1 else 1
        if difference:
            return [self.difference(row, self.versus, column).text(digits)]
        ours = Estimate(*(cell[key] for key in ("mean", "std", "low", "high"))).text(digits)
        if cell["failed"]:
            ours = f"{ours} ({cell['failed']} failed)" if cell["seeds"] else "failed"
        paper = ["" if cell["paper"] is None else str(cell["paper"])] if self.sweep.paper else []
        return [ours if row in (*self.sweep.rows, *self._mean) else "quoted", *paper]

    def _grid(self, rows: list[str], difference: bool = False) -> str:
        flip = self.sweep.transpose
        down, along = (self.columns, rows) if flip else (rows, self.columns)
        beside = ["paper"] if self.sweep.paper and not difference else []
        corner = f"less {_escaped(self.versus)}" if difference else ""
        lines = [[corner, *(text for name in along for text in (_escaped(name), *beside))]]
        for first in down:
            pairs = ((second, first) if flip else (first, second) for second in along)
            texts = (text for pair in pairs for text in self._texts(*pair, difference))
            lines.append([_escaped(first), *texts])
        return _markdown(lines)

    def table(self) -> str:
        """Return the table as the command prints it.

        Returns:
            Markdown: the scores, and below them each row's paired difference.
        """
        paired = [
            row
            for row in self.sweep.rows
            if any(self.difference(row, self.versus, c).low is not None for c in self.columns)
        ]
        return self._grid(self.rows) + (f"\n{self._grid(paired, True)}" if paired else "")

    def path(self, suffix: str) -> Path:
        """Return the table's file: `md` or `csv`."""
        return self.work_dir / f"{self.sweep.name}.{suffix}"

    def write(self, folder: Path) -> None:
        """Write both files into a folder."""
        runs = [["Run", "Seed", "State", "Folder"]]
        for run in self.outcomes:
            state = f"failed: {run.error}" if run.error else "done" if run.scores else "not run"
            texts = run.prefix + run.row, str(run.seed), state, run.folder.name
            runs.append(list(map(_escaped, texts)))
        note = f"Cells are means {LEGEND}; - was not measured. A difference's interval is paired."
        with atomic_path(folder / self.path("md").name) as partial:
            partial.write_text(f"{self.table()}\n{note}\n\n{_markdown(runs)}", encoding="utf-8")
        cells = (self.cell(row, column) for row in self.rows for column in self.columns)
        write_csv(folder / self.path("csv").name, COLUMNS, (list(c.values()) for c in cells))

"""The results of a continual run: scores by stage and domain, and the forgetting removed."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple

import numpy as np
from rich.markup import escape
from rich.table import Column, Table

from mmdgcl.experiments.continual.history import StageResult
from mmdgcl.experiments.continual.plan import HELD_OUT, PLAIN, SOURCE
from mmdgcl.functional.metrics.forgetting import effects
from mmdgcl.functional.metrics.resampling import DRAWS
from mmdgcl.functional.metrics.subsets import SUBSETS
from mmdgcl.io.atomic import atomic_path
from mmdgcl.io.records import RecordWriter
from mmdgcl.visualization.forgetting import plot_forgetting, plot_tradeoff

VERSION = 1
HEADINGS = dict(
    forgetting="Forgetting",
    increase="Increase, %",
    gain="Gain on the new",
    forgetting_removed="Forgetting removed, %",
    gain_kept="Gain kept, %",
)


class Estimate(NamedTuple):
    """Each is None where it is undefined."""

    value: float | None
    """On the errors' means over seeds."""
    std: float | None
    """Of the seeds' own values."""
    low: float | None
    high: float | None
    """The central 95% of `value` over resampled images."""

    def __str__(self) -> str:
        if self.value is None:
            return "-"
        spread = "" if self.std is None else f" ± {self.std:.1f}"
        interval = "" if self.low is None else f"\n[{self.low:.1f},{self.high:.1f}]"
        return f"{self.value:.1f}{spread}{interval}"


def _estimate(on_means: np.ndarray, by_seed: np.ndarray) -> Estimate:
    draws = on_means[1:][~np.isnan(on_means[1:])]
    # A share has no interval if plain fine-tuning may have forgotten or gained nothing.
    bounds = np.percentile(draws, [2.5, 97.5]) if len(draws) >= 0.975 * DRAWS else [np.nan] * 2
    spread = by_seed.std(ddof=1) if len(by_seed) > 1 else np.nan
    return Estimate(*(None if np.isnan(x) else float(x) for x in (on_means[0], spread, *bounds)))


def _write_csv(path: Path, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with atomic_path(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
        writer = RecordWriter(file, "csv", dict.fromkeys(columns, ""))
        for row in rows:
            writer.write(dict(zip(columns, row, strict=True)))


def _as_data(run: StageResult) -> dict[str, Any]:
    earlier = list(map(_as_data, run.earlier))
    return dict(checkpoint=run.checkpoint, history=run.history, earlier=earlier)


@dataclass
class ContinualResult:
    order: list[str | None]
    """The domain of each stage. The first is None if the source came as weights alone."""
    metrics: list[str]
    """The first is an error, lower being better; forgetting is measured by it."""
    seeds: list[int]
    stages: dict[str, list[StageResult]]
    """For `source` and each method, the last stage under each of the first few seeds."""
    work_dir: Path

    @property
    def old(self) -> str | None:
        return self.order[0]

    @property
    def domains(self) -> list[str]:
        return list(dict.fromkeys(filter(None, self.order)))

    @property
    def methods(self) -> list[str]:
        return [name for name in self.stages if name != SOURCE]

    @property
    def figure(self) -> Path:
        return self.work_dir / "by_epoch.png"

    def held_out(self) -> "ContinualResult | None":
        """The same run as the held-out images see it, if they were scored beside the others."""
        if f"{self.domains[0]}{HELD_OUT}/{self.metrics[0]}" not in self.stages[SOURCE][0].scores:
            return None
        return replace(self, order=[name and name + HELD_OUT for name in self.order])

    def _runs(self, method: str, stage: int = -1) -> list[StageResult]:
        """A method's stage under each seed; stage 0 is the source."""
        if method == SOURCE:
            return self.stages[SOURCE]
        pairs = zip(self.stages[SOURCE], self.stages[method], strict=False)
        return [[source, *run.earlier, run][stage] for source, run in pairs]

    def values(self, method: str, domain: str, metric: str, stage: int = -1) -> list[float]:
        """The score under each seed; empty where it is undefined."""
        key = f"{domain}/{metric}"
        return [run.scores[key] for run in self._runs(method, stage) if key in run.scores]

    def errors(self, method: str) -> list[dict[str, np.ndarray]]:
        """By stage and domain, (seeds, 1 + draws): the error, then that on resampled images."""

        def row(run: StageResult, domain: str) -> list[float]:
            error = run.scores.get(f"{domain}/{self.metrics[0]}", np.nan)
            return [error, *run.draws.get(domain, [np.nan] * DRAWS)]

        runs = (self._runs(method, stage) for stage in range(len(self.order)))
        return [{d: np.array([row(run, d) for run in each]) for d in self.domains} for each in runs]

    def estimates(self, method: str) -> dict[str, Estimate]:
        """The measures of `functional.forgetting`, against `plain` under the same seeds."""
        seeds = len(self.stages[method])
        paired = method != PLAIN and len(self.stages.get(PLAIN, ())) >= seeds
        own, plain = self.errors(method), self.errors(PLAIN) if paired else []

        def over(pick: Any) -> dict[str, np.ndarray]:
            a, b = (
                [{d: pick(e[:seeds]) for d, e in row.items()} for row in m] for m in (own, plain)
            )
            return effects(a, b, self.order)

        on_means, by_seed = over(lambda e: e.mean(axis=0)), over(lambda e: e[:, 0])
        return {name: _estimate(on_means[name], by_seed[name]) for name in HEADINGS}

    def effect(self, method: str) -> dict[str, float | None]:
        return {name: estimate.value for name, estimate in self.estimates(method).items()}

    def _rows(self) -> Iterator[tuple[str, int]]:
        yield SOURCE, 0
        for method in self.methods:
            yield from ((method, stage) for stage in range(1, len(self.order)))

    def score_table(self) -> Table:
        """The matrix of scores by stage and domain, which for two is the paper's Table 1."""
        title = ", then ".join(name or "given weights" for name in self.order)
        table = Table("Score", "Method", "After", title=escape(title), caption_justify="left")
        for domain in self.domains:
            table.add_column(escape(domain), justify="right", no_wrap=True)
        for metric in self.metrics:
            for method, stage in self._rows():
                cells = (
                    _mean_and_spread(self.values(method, d, metric, stage)) for d in self.domains
                )
                names = metric * (stage == 0), method, self.order[stage] or "-"
                table.add_row(*map(escape, names), *cells)
            table.add_section()
        table.caption = "\n".join(f"{m}: {SUBSETS[m]}" for m in self.metrics if m in SUBSETS)
        return table

    def effect_table(self) -> Table:
        table = Table(
            Column("Method", overflow="fold"),
            title=escape(f"Change in {self.metrics[0]} on {', '.join(self.domains)}"),
            caption="± standard deviation over seeds; [95% of resampled images]",
            padding=0,
        )
        for heading in HEADINGS.values():
            table.add_column(heading, justify="right", overflow="fold")
        for method in self.methods:
            cells = {name: str(estimate) for name, estimate in self.estimates(method).items()}
            if self.old is None:
                cells |= dict.fromkeys(
                    ("forgetting", "increase", "forgetting_removed"), "unmeasured"
                )
            table.add_row(escape(method), *cells.values())
        return table

    def tradeoff(self, method: str) -> np.ndarray:
        """(seeds, 2): the last stage's mean error on the earlier domains, and on the newest."""
        last = {domain: errors[:, 0] for domain, errors in self.errors(method)[-1].items()}
        newest = last.pop(str(self.order[-1]))
        return np.stack([np.mean(list(last.values()), axis=0), newest], axis=1)

    @property
    def label(self) -> str:
        metric = self.metrics[0]
        return f"MR$^{{-2}}$ (%), {metric}" if metric in SUBSETS else metric.replace("$", r"\$")

    def write(self) -> None:
        """Write `results.json`, the two tables and the figures into the work directory."""
        held_out = self.held_out()
        record = dict(
            version=VERSION,
            order=self.order,
            metrics=self.metrics,
            seeds=self.seeds,
            forgetting_measured=self.old is not None,
            effects={method: self.effect(method) for method in self.methods},
            held_out_effects=held_out and {m: held_out.effect(m) for m in self.methods},
            stages={name: list(map(_as_data, runs)) for name, runs in self.stages.items()},
        )
        with atomic_path(self.work_dir / "results.json") as partial:
            partial.write_text(json.dumps(record, indent=1), encoding="utf-8")
        _write_csv(
            self.work_dir / "table.csv",
            ("domain", "score", "method", "stage", "after", "mean", "std", "seeds"),
            (
                (domain, metric, method, stage, self.order[stage], *_summary(values))
                for domain in self.domains + (held_out.domains if held_out else [])
                for metric in self.metrics
                for method, stage in self._rows()
                for values in [self.values(method, domain, metric, stage)]
            ),
        )
        _write_csv(
            self.work_dir / "effects.csv",
            ("method", "measure", *Estimate._fields, "seeds"),
            (
                (method, name, *estimate, len(self.stages[method]))
                for method in self.methods
                for name, estimate in self.estimates(method).items()
            ),
        )
        histories = {
            name: [[part.history for part in (*run.earlier, run)] for run in runs]
            for name, runs in self.stages.items()
        }
        plot_forgetting(histories, self.domains, self.metrics[0], self.label, self.figure)
        if self.old is not None:
            points = {name: self.tradeoff(name) for name in self.stages}
            plot_tradeoff(points, self.label, self.work_dir / "tradeoff.png")


def _summary(values: list[float]) -> tuple[float | None, float | None, int]:
    return fmean(values) if values else None, stdev(values) if values[1:] else None, len(values)


def _mean_and_spread(values: list[float]) -> str:
    return str(Estimate(*_summary(values)[:2], None, None)) if values else "undefined"

"""A continual run's tables, files and figures."""

from collections.abc import Iterator, Sequence
from itertools import permutations
from pathlib import Path
from typing import Any

from rich.markup import escape
from rich.table import Column, Table

from mmdgcl.experiments.continual.history import StageResult
from mmdgcl.experiments.continual.plan import PLAIN, SOURCE
from mmdgcl.experiments.continual.result import ContinualResult
from mmdgcl.experiments.store import Store, write_record
from mmdgcl.experiments.tables import LEGEND, Estimate, write_csv
from mmdgcl.functional.metrics.forgetting import percent
from mmdgcl.functional.metrics.subsets import SUBSETS
from mmdgcl.visualization.figure import SUFFIXES, plain_text, save_figure
from mmdgcl.visualization.forgetting import forgetting_figure, tradeoff_figure

_HEADINGS = dict(
    forgetting="Forgetting",
    increase="Increase, %",
    gain="Gain on the new",
    forgetting_removed="Forgetting removed, %",
    gain_kept="Gain kept, %",
)
_FILES = ("results.json", "table.csv", "effects.csv", "equal_gain.csv")
_FIGURES = [name + suffix for name in ("by_epoch", "tradeoff") for suffix in SUFFIXES]
# In percent of plain fine-tuning's gain. The first is printed.
_GAINS = (90, 80, 95)


def _rows(result: ContinualResult) -> Iterator[tuple[str, int]]:
    yield SOURCE, 0
    for method in result.methods:
        yield from ((method, stage) for stage in range(1, len(result.order)))


def _mean(values: list[float]) -> Estimate:
    return Estimate.mean([[value] for value in values])


def _method_table(title: str, caption: str, *headings: str) -> Table:
    columns = (Column(heading, justify="right", overflow="fold") for heading in headings)
    first = Column("Method", overflow="fold")
    return Table(first, *columns, title=escape(title), caption=escape(caption), padding=0)


def score_table(result: ContinualResult) -> Table:
    """Return the matrix of scores by stage and domain, which for two is the paper's Table 1."""
    title = ", then ".join(name or "given weights" for name in result.order)
    table = Table("Score", "Method", "After", title=escape(title), caption_justify="left")
    for domain in result.domains:
        table.add_column(escape(domain), justify="right", no_wrap=True)
    for metric in result.metrics:
        for method, stage in _rows(result):
            scores = (result.values(method, domain, metric, stage) for domain in result.domains)
            cells = (_mean(values).text() if values else "undefined" for values in scores)
            names = metric * (stage == 0), method, result.order[stage] or "-"
            table.add_row(*map(escape, names), *cells)
        table.add_section()
    table.caption = "\n".join(f"{m}: {SUBSETS[m]}" for m in result.metrics if m in SUBSETS)
    return table


def effect_table(result: ContinualResult) -> Table:
    """Return what each method forgot and gained."""
    title = f"Change in {result.metrics[0]} on {', '.join(result.domains)}"
    caption = f"{LEGEND}. A share of {PLAIN}'s is left out where that cannot be told from noise."
    table = _method_table(title, caption, *_HEADINGS.values())
    for method in result.methods:
        cells = {name: each.text(gap="\n") for name, each in result.estimates(method).items()}
        if result.old is None:
            cells |= dict.fromkeys(("forgetting", "increase", "forgetting_removed"), "unmeasured")
        table.add_row(escape(method), *(cells[name] for name in _HEADINGS))
    return table


def tables(result: ContinualResult) -> Iterator[Table]:
    """Yield all the tables that a run has."""
    yield score_table(result)
    yield from map(effect_table, filter(None, (result, result.held_out())))
    if forgot := result.at_equal_gain(_GAINS[0]):
        best = min(forgot, key=lambda name: forgot[name][0])
        title = f"At {_GAINS[0]}% of {PLAIN}'s gain"
        headings = "Forgetting", "Forgetting removed, %", escape(f"More than {best}")
        table = _method_table(title, "[paired 95% bootstrap interval over images]", *headings)
        for name in result.curves:
            cells = forgot[name], _removed(forgot, name), forgot[name] - forgot[best]
            table.add_row(escape(name), *(Estimate.of(cell).text() for cell in cells))
        yield table


def _removed(forgot: dict[str, Any], name: str) -> Any:
    return percent(forgot[PLAIN] - forgot[name], forgot[PLAIN])


def _equal_gain_rows(result: ContinualResult) -> Iterator[tuple]:
    for gain in sorted(_GAINS):
        forgot = result.at_equal_gain(gain)
        measures: list[tuple] = [(name, "forgetting", None, forgot[name]) for name in forgot]
        measures += [(name, "forgetting_removed", None, _removed(forgot, name)) for name in forgot]
        measures += [
            (a, "difference", b, forgot[a] - forgot[b]) for a, b in permutations(forgot, 2)
        ]
        for name, measure, versus, sampled in measures:
            if name != PLAIN:
                value, _, low, high = Estimate.of(sampled)
                yield gain, name, measure, versus, value, low, high


def _as_data(run: StageResult) -> dict[str, Any]:
    earlier = list(map(_as_data, run.earlier))
    return dict(checkpoint=run.checkpoint, history=run.history, earlier=earlier)


def _label(metric: str) -> str:
    return f"MR$^{{-2}}$ (%), {metric}" if metric in SUBSETS else plain_text(metric)


def save_tradeoff(
    result: ContinualResult, stem: Path, formats: Sequence[str], ringed: str | None = None
) -> None:
    """Plot old against new error into `stem` with each of the suffixes."""
    points = {name: result.tradeoff(name) for name in result.stages}
    figure = tradeoff_figure(points, _label(result.metrics[0]), result.curves, ringed)
    for suffix in formats:
        save_figure(figure, f"{stem}.{suffix}")


def write_report(result: ContinualResult, formats: Sequence[str] = ("png",)) -> None:
    """Write `results.json`, the tables and the figures into the work directory."""
    held_out, methods, error = result.held_out(), result.methods, result.metrics[0]
    with Store(result.work_dir).reporting(*_FILES, *_FIGURES) as folder:
        write_record(
            folder / "results.json",
            order=result.order,
            metrics=result.metrics,
            seeds=result.seeds,
            forgetting_measured=result.old is not None,
            effects={method: result.effect(method) for method in methods},
            held_out_effects=held_out and {method: held_out.effect(method) for method in methods},
            stages={name: list(map(_as_data, runs)) for name, runs in result.stages.items()},
        )
        write_csv(
            folder / "table.csv",
            ("domain", "score", "method", "stage", "after", "mean", "std", "seeds"),
            (
                (domain, metric, method, stage, result.order[stage], *_mean(found)[:2], len(found))
                for domain in result.domains + (held_out.domains if held_out else [])
                for metric in result.metrics
                for method, stage in _rows(result)
                for found in [result.values(method, domain, metric, stage)]
            ),
        )
        write_csv(
            folder / "effects.csv",
            ("method", "measure", *Estimate._fields, "seeds"),
            (
                (method, name, *estimate, len(result.stages[method]))
                for method in methods
                for name, estimate in result.estimates(method).items()
            ),
        )
        if rows := list(_equal_gain_rows(result)):
            columns = "gain_kept", "method", "measure", "versus", "value", "low", "high"
            write_csv(folder / "equal_gain.csv", columns, rows)
        histories = {
            name: [[part.history for part in (*run.earlier, run)] for run in runs]
            for name, runs in result.stages.items()
        }
        figure = forgetting_figure(histories, result.order, error, _label(error))
        for suffix in formats:
            save_figure(figure, folder / f"by_epoch.{suffix}")
        if result.old is not None:
            save_tradeoff(result, folder / "tradeoff", formats)

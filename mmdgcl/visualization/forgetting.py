"""Each domain's error by epoch, which is the EWC paper's Figure 3, and old error against new."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mmdgcl.visualization.figure import plain_text

# For each seed and each of its stages, the scores after each validation, with `epoch` among them.
Histories = Sequence[Sequence[Sequence[Mapping[str, float]]]]
_SPREAD = "lowest to highest seed"


def _curves(histories: Histories, key: str) -> tuple[np.ndarray, np.ndarray]:
    """The epochs at which every seed was scored, and those scores as (seeds, epochs)."""
    by_epoch = []
    for stages in histories:
        scores: dict[float, float] = {}
        start = 0.0
        for rows in stages:
            scores |= {start + row["epoch"]: row.get(key, np.nan) for row in rows}
            start += rows[-1]["epoch"]
        by_epoch.append(scores)
    epochs = sorted(set.intersection(*map(set, by_epoch)))
    return np.array(epochs), np.array([[scores[e] for e in epochs] for scores in by_epoch])


def _style(index: int) -> dict:
    """The first entry is the source's; past ten methods the marker tells them apart."""
    colour = f"C{(index - 1) % 10}" if index else "0.3"
    return dict(color=colour, marker="os^Dv"[max(index - 1, 0) // 10 % 5], markersize=5)


def _with_legend(figure: Figure, title: str | None) -> Figure:
    handles, names = figure.axes[0].get_legend_handles_labels()
    style = dict(ncols=1 + len(names) // 20, fontsize=8, title_fontsize=8)
    figure.legend(handles, names, loc="outside right upper", title=title, **style)
    return figure


def forgetting_figure(
    histories: Mapping[str, Histories], order: Sequence[str | None], metric: str, label: str
) -> Figure:
    """Plot each domain's error by epoch, with a dotted line wherever a new domain starts.

    Args:
        histories: The source's, and then each method's.
        order: The domain of each stage; None for a source whose data is not at hand.
        metric: The error's key in the histories, after `DOMAIN/`.
        label: Its name on the axis.
    """
    domains = list(dict.fromkeys(filter(None, order)))
    source, *methods = histories.values()
    offset = source[0][0][-1]["epoch"]
    # Methods may train for different numbers of epochs.
    starts = {
        (offset + sum(rows[-1]["epoch"] for rows in seeds[0][:stage]), name)
        for seeds in methods
        for stage, name in enumerate(order[1:])
    }
    figure = Figure(figsize=(2.5 + 4.5 * len(domains), 4), layout="constrained")
    panels = figure.subplots(1, len(domains), squeeze=False)[0]
    for axes, domain in zip(panels, domains, strict=True):
        for epoch, learnt in starts:
            axes.axvline(epoch, color="0.6", linestyle=":")
            top = dict(transform=axes.get_xaxis_transform(), va="top", color="0.4", fontsize=8)
            axes.text(epoch, 0.99, f" on {plain_text(str(learnt))}", **top)
        before = _curves(source, f"{domain}/{metric}")[1][:, -1:]
        for index, (name, seeds) in enumerate(histories.items()):
            epochs, scores = _curves(seeds, f"{domain}/{metric}")
            if index:
                epochs = offset + np.append(0, epochs)
                scores = np.concatenate([before[: len(scores)], scores], axis=1)
            style = _style(index)
            axes.plot(epochs, scores.mean(axis=0), label=plain_text(name), **style)
            band = dict(color=style["color"], alpha=0.15, linewidth=0)
            axes.fill_between(epochs, scores.min(0), scores.max(0), **band)
        axes.set(title=f"Scored on {plain_text(domain)}", xlabel="Epoch", ylabel=label)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.margins(y=0.1)
        axes.grid(alpha=0.3)
    return _with_legend(figure, f"Line: mean\nBand: {_SPREAD}" if len(source) > 1 else None)


def tradeoff_figure(
    points: Mapping[str, np.ndarray],
    label: str,
    curves: Mapping[str, Sequence[str]] | None = None,
    ringed: str | None = None,
) -> Figure:
    """Plot the old domains' error against the newest one's.

    Args:
        points: For the source and then each method, (seeds, 2) of old and new error.
        label: The error's name on the axes.
        curves: Names for groups of `points` that are one method's settings, and so are joined.
        ringed: The point to mark as chosen.
    """
    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    means = {name: seeds.mean(axis=0) for name, seeds in points.items()}
    curve_of = {name: curve for curve, names in (curves or {}).items() for name in names}
    for index, curve in enumerate(dict.fromkeys(curve_of.get(name, name) for name in points)):
        names = sorted((curves or {}).get(curve, [curve]), key=lambda name: means[name][0])
        xy = np.array([means[name] for name in names])
        ends = [[points[name].min(0), points[name].max(0)] for name in names]
        old, new = np.abs(ends - xy[:, None]).T
        style = dict(label=plain_text(curve), elinewidth=0.6, **_style(index))
        axes.errorbar(xy[:, 0], xy[:, 1], xerr=old, yerr=new, **style)
        for name in filter(curve_of.get, names):
            setting = plain_text(name.removeprefix(curve).lstrip("_"))
            axes.annotate(setting, means[name], (4, 4), textcoords="offset points", fontsize=7)
    if ringed:
        axes.plot(*means[ringed], "o", markersize=14, fillstyle="none", color="k", label="chosen")
    axes.set(xlabel=f"Old: {label}", ylabel=f"New: {label}")
    axes.grid(alpha=0.3)
    seeds = max(map(len, points.values()))
    return _with_legend(figure, f"Point: mean\nBars: {_SPREAD}" if seeds > 1 else None)

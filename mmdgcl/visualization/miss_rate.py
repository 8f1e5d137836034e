"""The plot of miss rate against false positives per image."""

import os
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from mmdgcl.errors import InputError
from mmdgcl.functional.detection_scores import Scores
from mmdgcl.functional.metrics.miss_rate import FPPI_POINTS, Curve
from mmdgcl.io.atomic import atomic_path

_SUFFIXES = (".png", ".pdf", ".svg", ".jpg")
_FPPI_RANGE = (1e-3, 10.0)
_TICKS = (1, 2, 5, 10, 20, 30, 50, 70, 100)
# Okabe and Ito's colours, which stay apart for colour-blind readers.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#000000", "#CC79A7", "#E69F00", "#56B4E9")
_DASHES = ("-", "--", ":")


def miss_rate_figure(scores: Scores) -> Figure:
    """One curve for each subset, on logarithmic axes. The band is where MR^-2 samples them."""
    figure = Figure(figsize=(7.5, 5 + 0.2 * len(scores.curves)), layout="constrained")
    axes = figure.subplots()
    axes.axvspan(FPPI_POINTS[0], FPPI_POINTS[-1], color="0.94", linewidth=0)
    lines, labels, lowest = [], [], 100.0
    for i, (name, curve) in enumerate(scores.curves.items()):
        value = scores.values[name]
        fppi, percent = _corners(curve) if curve.people else (np.empty(0), np.empty(0))
        dashes = "none" if value is None else _DASHES[i // len(_COLOURS) % len(_DASHES)]
        lines += axes.step(fppi, percent, where="post", c=_COLOURS[i % len(_COLOURS)], ls=dashes)
        shown = "undefined" if value is None else f"{value:.2f}%"
        labels.append(f"{shown}  {name} ({curve.subset})")
        lowest = percent[percent > 0].min(initial=lowest)

    axes.set(xscale="log", yscale="log", xlabel="False positives per image", ylabel="Miss rate, %")
    axes.set_yticks(_TICKS, [str(tick) for tick in _TICKS])
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set(xlim=_FPPI_RANGE, ylim=(0.7 * lowest, 110), title=f"{scores.protocol} protocol")
    axes.grid(color="0.85", linewidth=0.6)
    legend = figure.legend(
        lines,
        labels,
        loc="outside lower center",
        title="MR$^{-2}$",
        alignment="left",
        frameon=False,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)  # Users name their own subsets.
    return figure


def plot_miss_rate(scores: Scores, path: str | os.PathLike[str]) -> None:
    if Path(path).suffix.lower() not in _SUFFIXES:
        raise InputError(f"{path}: cannot draw to such a file; end it in {', '.join(_SUFFIXES)}.")
    with atomic_path(path) as partial:
        miss_rate_figure(scores).savefig(partial, dpi=150)


def _corners(curve: Curve) -> tuple[np.ndarray, np.ndarray]:
    """The lowest miss rate at each count of false positives, held on to the plot's right edge."""
    fppi = np.concatenate([[0], curve.fppi])
    percent = 100 * np.concatenate([[1], curve.miss_rate])
    keep = (np.diff(fppi, append=np.inf) > 0) & (fppi <= _FPPI_RANGE[1])
    # A logarithmic axis has no place for 0, so the start is drawn just off the left edge.
    fppi = np.maximum(fppi[keep], _FPPI_RANGE[0] / 2)
    return np.append(fppi, _FPPI_RANGE[1]), np.append(percent[keep], percent[keep][-1])

"""The plot of miss rate against false positives per image."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from mmdgcl.functional.detection_scores import Scores
from mmdgcl.functional.metrics.miss_rate import FPPI_POINTS, Curve

_FPPI_RANGE = (1e-3, 10.0)
_TICKS = (1, 2, 5, 10, 20, 30, 50, 70, 100)
# Okabe and Ito's colours, which stay apart for colour-blind readers.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#000000", "#CC79A7", "#E69F00", "#56B4E9")
_DASHES = ("-", "--", ":", "-.", (0, (8, 2)), (0, (5, 1, 1, 1, 1, 1)), (0, (1, 4)))


def miss_rate_figure(scores: Scores | Mapping[str, Scores]) -> Figure:
    """Draw miss rate against FPPI on logarithmic axes, with a curve for each subset.

    Args:
        scores: One detector's, or several by name; colour then tells the detectors apart.
    """
    detectors = scores if isinstance(scores, Mapping) else {"": scores}
    first = next(iter(detectors.values()))
    height = 5 + 0.2 * len(detectors) * len(first.curves)
    figure = Figure(figsize=(7.5, height), layout="constrained")
    axes = figure.subplots()
    band = axes.axvspan(FPPI_POINTS[0], FPPI_POINTS[-1], color="0.94", linewidth=0)
    lines, labels, lowest = [], [], 100.0
    for i, key in enumerate(first.curves):
        for j, (name, each) in enumerate(detectors.items()):
            curve, value = each.curves[key], each.values[key]
            fppi, percent = _corners(curve) if curve.people else (np.empty(0), np.empty(0))
            colour, style = (j, i) if len(detectors) > 1 else (i, 0)
            style += colour // len(_COLOURS)
            dashes = "none" if value is None else _DASHES[style % len(_DASHES)]
            colour %= len(_COLOURS)
            lines += axes.step(fppi, percent, where="post", c=_COLOURS[colour], ls=dashes)
            shown = "undefined" if value is None else f"{value:.2f}%"
            labels.append(f"{shown}  {name}{': ' * bool(name)}{key} ({curve.subset})")
            lowest = percent[percent > 0].min(initial=lowest)

    axes.set(xscale="log", yscale="log", xlabel="False positives per image", ylabel="Miss rate, %")
    axes.set_yticks(_TICKS, [str(tick) for tick in _TICKS])
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set(xlim=_FPPI_RANGE, ylim=(0.7 * lowest, 110), title=f"{first.protocol} protocol")
    axes.grid(color="0.85", linewidth=0.6)
    legend = figure.legend(
        [*lines, band],
        [*labels, "The range that is averaged over"],
        loc="outside lower center",
        title="MR$^{-2}$",
        alignment="left",
        frameon=False,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)  # Users name their own subsets.
    return figure


def _corners(curve: Curve) -> tuple[np.ndarray, np.ndarray]:
    """Return the lowest miss rate at each count of false positives, up to the right edge."""
    fppi = np.concatenate([[0], curve.fppi])
    percent = 100 * np.concatenate([[1], curve.miss_rate])
    keep = (np.diff(fppi, append=np.inf) > 0) & (fppi <= _FPPI_RANGE[1])
    # A logarithmic axis has no place for 0, so the start is drawn just off the left edge.
    fppi = np.maximum(fppi[keep], _FPPI_RANGE[0] / 2)
    return np.append(fppi, _FPPI_RANGE[1]), np.append(percent[keep], percent[keep][-1])

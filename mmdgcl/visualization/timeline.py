"""A video's count over time."""

import os
from collections.abc import Sequence

from matplotlib.figure import Figure

from mmdgcl.io.records import printable
from mmdgcl.visualization.figure import save_figure


def plot_counts(
    seconds: Sequence[float], counts: Sequence[float], title: str, path: str | os.PathLike[str]
) -> None:
    """Save a plot of the counts at each time."""
    unit, length = ("minutes", 60) if seconds[-1] > 600 else ("seconds", 1)
    figure = Figure(figsize=(9, 3.6), dpi=120, layout="constrained")
    axes = figure.subplots()
    axes.plot([time / length for time in seconds], counts, marker="." if len(counts) < 150 else "")
    axes.set(xlabel=f"Time ({unit})", ylabel="People", ylim=(0, max(1, 1.1 * max(counts))))
    axes.set_title(printable(title), parse_math=False)
    axes.grid(alpha=0.3)
    save_figure(figure, path)

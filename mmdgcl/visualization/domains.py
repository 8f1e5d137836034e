"""The EWC paper's Figure 2: the images of several data sets, as points in a plane."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from mmdgcl.visualization.figure import plain_text


def domains_figure(points: Mapping[str, np.ndarray], explained: np.ndarray) -> Figure:
    """Plot each set's (images, 2) `points`; `explained` is each axis's share of the variance."""
    figure = Figure(figsize=(7, 5.5), layout="constrained")
    axes = figure.subplots()
    marks = [
        axes.scatter(xy[:, 0], xy[:, 1], s=24, alpha=0.65, linewidths=0, marker="os^D"[index % 4])
        for index, xy in enumerate(points.values())
    ]
    figure.legend(marks, list(map(plain_text, points)), loc="outside lower center")
    axes.set_xlabel(f"First principal component, {explained[0]:.0%} of the variance")
    axes.set_ylabel(f"Second, {explained[1]:.0%}")
    axes.set_aspect("equal", "datalim")
    return figure

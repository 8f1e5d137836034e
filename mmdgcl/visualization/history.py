"""Occupancy and entries over days, with gaps where nothing was counted."""

from datetime import datetime, tzinfo
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.figure import Figure

from mmdgcl.errors import InputError
from mmdgcl.visualization.figure import plain_text

MAX_PANELS = 64


def plot_history(timeline: dict[str, Any], zone: tzinfo | None = None) -> Figure:
    """Return a panel for each camera's occupancy, and one for its entries if it has lines.

    Args:
        timeline: From `mmdgcl.io.history.summary.timeline`.
        zone: The time zone of the axis; by default this computer's.

    Raises:
        InputError: There are more than `MAX_PANELS` panels.
    """
    panels: dict[tuple[str, bool], list[dict[str, Any]]] = {}
    for series in timeline["series"]:
        panels.setdefault((series["camera"], series["kind"] == "line"), []).append(series)
    if len(panels) > MAX_PANELS:
        raise InputError(f"a chart has at most {MAX_PANELS} panels; choose one with --camera")
    seconds = [*timeline["times"], timeline["times"][-1] + timeline["step"]]
    edges = dates.date2num([datetime.fromtimestamp(s, zone).replace(tzinfo=None) for s in seconds])
    figure = Figure(figsize=(10, 0.6 + 2.4 * len(panels)), layout="constrained")
    column = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    used = np.zeros(len(edges) - 1, bool)
    for axes, ((camera, is_line), shown) in zip(column, panels.items(), strict=True):
        handles, labels, counted = [], [], np.zeros_like(used)
        for series in shown:
            keys = {"entries": " in", "exits": " out"} if is_line else {"mean": ""}
            for key, suffix in keys.items():
                values = np.array(series[key], float)
                handles.append(axes.stairs(values, edges, baseline=None, linewidth=1.5))
                labels.append(plain_text((series["name"] or "whole view") + suffix))
                counted |= ~np.isnan(values)
        gaps = np.where(counted, np.nan, 1.0)
        whole_height = axes.get_xaxis_transform()
        handles.append(axes.stairs(gaps, edges, fill=True, color="0.92", transform=whole_height))
        handles[-1].set_zorder(0)
        axes.legend(handles, [*labels, "no data"], loc="upper left", bbox_to_anchor=(1, 1))
        unit = "Crossings in" if is_line else "People, mean of"
        axes.set(ylabel=f"{unit} {timeline['step'] // 60} min", ylim=(0, None))
        axes.set_title(plain_text(camera), loc="left")
        axes.grid(alpha=0.3)
        used |= counted
    if used.any():
        first, last = np.flatnonzero(used)[[0, -1]]
        column[0].set_xlim(edges[max(first - 1, 0)], edges[min(last + 2, len(used))])
    column[-1].xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=3))
    column[-1].xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    return figure

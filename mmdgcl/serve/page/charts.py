"""The page's charts. A span with no figure is left open, and shaded."""

import time
from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import groupby
from typing import Any

from nicegui import ui

Options = dict[str, Any]

_COLOURS = ["#3b5bdb", "#f08c00", "#0ca678", "#ae3ec9", "#e03131", "#1098ad", "#74b816"]
_GREY, _GAP = "#667085", "#e6e9f0"


def plot_video(records: Sequence[Mapping[str, Any]]) -> None:
    """Draw a video's count over time."""
    data = [[each["time"], round(each["count"], 1)] for each in records]
    line = {"type": "line", "name": "People", "data": data, "showSymbol": False}
    axis = {"type": "value", "max": "dataMax", "axisLabel": {"formatter": "{value} s"}}
    options = _chart(
        axis | {"splitLine": {"show": False}}, [line | {"areaStyle": {"opacity": 0.1}}]
    )
    options["grid"]["top"], options["legend"]["show"] = 10, False
    ui.echart(options).classes("spark")


def occupancy(timeline: Mapping[str, Any], span: tuple[float, float]) -> Options:
    """Return the options of a chart of one camera's views and zones, from `span`'s seconds on."""
    lines, shown = [], [each for each in timeline["series"] if each["kind"] != "line"]
    for each in shown:
        means: list[Any] = [None, *each["mean"], None]
        data = []
        for at, start in enumerate(timeline["times"]):
            point = [_clock(start), means[at + 1] and round(means[at + 1], 1)]
            alone = means[at] is None and means[at + 2] is None and point[1] is not None
            data.append({"value": point, "symbolSize": 6} if alone else point)
        line = {"type": "line", "name": each["name"] or "Whole view", "data": data}
        lines.append(line | {"symbol": "circle", "symbolSize": 0, "showAllSymbol": True})
    return _over_time(timeline, span, lines, [each["mean"] for each in shown])


def entries(timeline: Mapping[str, Any], span: tuple[float, float]) -> Options:
    """Return the options of a chart of the crossings of one camera's lines."""
    shown = [each for each in timeline["series"] if each["kind"] == "line"]
    middles = [_clock(start + timeline["step"] / 2) for start in timeline["times"]]
    bars = [
        {"type": "bar", "name": f"{each['name']} {way}", "barMaxWidth": 18, "barGap": "10%"}
        | {"data": [*zip(middles, each[key], strict=True)], "itemStyle": {"borderRadius": 2}}
        for each in shown
        for way, key in {"in": "entries", "out": "exits"}.items()
    ]
    return _over_time(timeline, span, bars, [each["entries"] for each in shown])


def _over_time(
    timeline: Mapping[str, Any], span: tuple[float, float], series: list[Options], lists: list[Any]
) -> Options:
    step, gaps = timeline["step"], []
    past = [(at, start) for at, start in enumerate(timeline["times"]) if start + step < time.time()]
    for missing, group in groupby(past, lambda one: all(each[one[0]] is None for each in lists)):
        if missing and (starts := [start for _, start in group]):
            gaps.append([{"xAxis": _clock(starts[0])}, {"xAxis": _clock(starts[-1] + step)}])
    shading = {"type": "bar", "name": "No data", "color": _GAP, "data": [], "z": 0, "stack": "-"}
    shading["markArea"] = {"silent": True, "itemStyle": {"color": _GAP}, "data": gaps}
    axis = {"type": "time", "min": _clock(span[0]), "max": _clock(span[1])}
    labels = {"hideOverlap": True, "formatter": {"month": "{ee} {d}", "day": "{ee} {d}"}}
    labels["formatter"]["year"] = "{ee} {d}"  # type: ignore[index]
    return _chart(axis | {"axisLabel": labels}, [*series, shading])


def _chart(axis: Options, series: list[Options]) -> Options:
    return {
        "animation": False,
        "color": _COLOURS,
        "textStyle": {"color": _GREY, "fontFamily": "Inter, system-ui, Roboto, sans-serif"},
        "grid": {"left": 4, "right": 24, "top": 40, "bottom": 4, "containLabel": True},
        "legend": {"type": "scroll", "top": 0, "left": 0, "icon": "roundRect", "itemWidth": 14},
        "tooltip": {"trigger": "axis", "confine": True},
        "xAxis": axis | {"axisLine": {"lineStyle": {"color": "#98a2b3"}}},
        "yAxis": {"type": "value", "minInterval": 1, "splitNumber": 3},
        "series": series,
    }


def _clock(seconds: float) -> str:
    """With no offset, a browser anywhere shows the venue's own time."""
    return f"{datetime.fromtimestamp(seconds):%Y-%m-%d %H:%M:%S}"

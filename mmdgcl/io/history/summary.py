"""Queries of the history store. Where nothing was counted, a figure is None and never 0."""

import io
import json
import math
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime, time, timedelta, tzinfo
from typing import Any, NamedTuple

from mmdgcl.errors import InputError
from mmdgcl.io.history.store import DAY, STEPS, Series
from mmdgcl.io.records import RecordWriter

MAX_DAYS = 3700
WHOLE_VIEW = "(whole view)"
SUMMARY_COLUMNS = {
    "date": "",
    "camera": "",
    "zone": "",
    "line": "",
    "mean": ".1f",
    "peak": ".1f",
    "peak_time": "",
    "hours_counted": ".2f",
    "minutes_over_capacity": ".1f",
    "entries": "d",
    "exits": "d",
}
_CHART_STEPS = (60, 120, 300, 900, 1800, 3600, 3 * 3600, 6 * 3600, DAY)
_MAX_POINTS = 1500
# The spans are the outer loop, so each is one seek. A bare column comes from the row of max().
_SUMS = """
    SELECT span, sum(n), sum(total), max(peak), peak_ms, sum(seconds), sum(over), sum(entries),
        sum(exits)
    FROM spans CROSS JOIN sums ON step = ? AND series = ? AND start >= first AND start < last
    GROUP BY span
"""


class _Sum(NamedTuple):
    n: int
    total: float
    peak: float | None
    peak_ms: int
    seconds: float
    over: float
    entries: int
    exits: int

    def figures(self, kind: str) -> dict[str, Any]:
        if kind == "line":
            tracked = self.seconds or self.entries or self.exits
            return {"entries": self.entries, "exits": self.exits} if tracked else {}
        if self.peak is None:
            return {}
        return {"mean": round(self.total / self.n, 2), "peak": round(self.peak, 2)}


def all_series(db: sqlite3.Connection, camera: str | None = None) -> dict[Series, int]:
    """Return the id of each series: by camera, its whole view, then its zones, then its lines."""
    rows = db.execute(
        "SELECT camera, kind, name, id FROM series WHERE camera = coalesce(?, camera) "
        "ORDER BY camera, kind = 'line', name",
        [camera],
    )
    return {Series(*row[:3]): row[3] for row in rows}


def day_span(db: sqlite3.Connection, zone: tzinfo | None = None) -> tuple[date, date] | None:
    """Return the first and the last day that have a row, or None for an empty store."""
    each = "(SELECT {0}(start) FROM sums WHERE step = 60 AND series = id)"
    ends = ", ".join(f"{end}({each.format(end)})" for end in ("min", "max"))
    first, last = db.execute(f"SELECT {ends} FROM series").fetchone()
    if first is None:
        return None
    return datetime.fromtimestamp(first, zone).date(), datetime.fromtimestamp(last, zone).date()


def midnights(first: date, last: date, zone: tzinfo | None = None) -> list[int]:
    """Return the start of each day and the end of the last, in seconds since 1970.

    Raises:
        InputError: The days are out of order, or more than `MAX_DAYS`.
    """
    days = (last - first).days + 1
    if not (0 < days <= MAX_DAYS and first.year > 1970 and last.year < 3000):
        raise InputError(
            f"cannot report from {first} to {last}; give the earlier day first, after 1970, and "
            f"{MAX_DAYS} days at most"
        )
    starts = (datetime.combine(first + timedelta(n), time(), zone) for n in range(days + 1))
    return [int(start.timestamp()) for start in starts]


def timeline(
    db: sqlite3.Connection,
    first: date,
    last: date,
    camera: str | None = None,
    zone: tzinfo | None = None,
    step: int | None = None,
) -> dict[str, Any]:
    """Return occupancy and entries over some days, as JSON data for a chart.

    Args:
        db: From `reading`.
        first: The first day.
        last: The last day.
        camera: By default all.
        zone: The time zone of the days; by default this computer's.
        step: The seconds of each span, a multiple of 60. By default as few as 1,500 spans allow.

    Returns:
        `step`; `times`, the start of each span in seconds since 1970; and `series`, each with
        `camera`, `kind`, `name`, and the lists `mean` and `peak`, or `entries` and `exits`.
    """
    days, series = midnights(first, last, zone), all_series(db, camera)
    if step is None:
        # A step shorter than the time between two counts would show gaps that are none.
        needed = max((days[-1] - days[0]) / _MAX_POINTS, _interval(db, series.values(), days))
        step = next((each for each in _CHART_STEPS if each >= needed), DAY)
    edges = days if step == DAY else [*range(days[0], days[-1], step), days[-1]]
    found = []
    for each, sums in _sums(db, series, edges).items():
        figures = {span: one.figures(each.kind) for span, one in sums.items()}
        keys = ("entries", "exits") if each.kind == "line" else ("mean", "peak")
        lists = {k: [figures.get(n, {}).get(k) for n in range(len(edges) - 1)] for k in keys}
        found.append(each._asdict() | lists)
    return {"step": step, "times": edges[:-1], "series": found}


def daily_summary(
    db: sqlite3.Connection,
    first: date,
    last: date,
    camera: str | None = None,
    zone: tzinfo | None = None,
) -> list[dict[str, Any]]:
    """Return a row of `SUMMARY_COLUMNS` for each day and series. The arguments are `timeline`'s."""
    days, rows = midnights(first, last, zone), []
    found = _sums(db, all_series(db, camera), days)
    for day in range(len(days) - 1):
        blank = dict.fromkeys(SUMMARY_COLUMNS) | {"date": str(first + timedelta(day))}
        for series, sums in found.items():
            row = blank | {"camera": series.camera, "hours_counted": 0.0}
            row["line" if series.kind == "line" else "zone"] = series.name or WHOLE_VIEW
            if one := sums.get(day):
                row |= one.figures(series.kind) | {"hours_counted": round(one.seconds / 3600, 3)}
            if one and one.peak is not None:
                peak = datetime.fromtimestamp(one.peak_ms // 1000, zone)
                row["peak_time"] = peak.time().isoformat()
                row["minutes_over_capacity"] = round(one.over / 60, 2) or None
            rows.append(row)
    return rows


def recent_alerts(db: sqlite3.Connection, limit: int = 100) -> list[dict[str, Any]]:
    """Return the latest alerts, the newest first."""
    rows = db.execute("SELECT alert FROM alerts ORDER BY rowid DESC LIMIT ?", [limit])
    return [json.loads(text) for (text,) in rows]


def as_csv(rows: Iterable[Mapping[str, Any]], columns: Mapping[str, str]) -> str:
    """Return rows as the commands print them with `--csv`, in which names stay text."""
    writer = RecordWriter(text := io.StringIO(), "csv", columns)
    for row in rows:
        writer.write(row)
    return text.getvalue()


def _interval(db: sqlite3.Connection, ids: Iterable[int], days: Sequence[int]) -> float:
    """The mean seconds between two counts, of the series that has the longest."""
    query = (
        "SELECT sum(seconds) / sum(n) FROM sums "
        "WHERE step = 3600 AND series = ? AND start > ? - 3600 AND start < ?"
    )
    means = (db.execute(query, (each, days[0], days[-1])).fetchone()[0] for each in ids)
    return max(filter(None, means), default=0.0)


def _sums(
    db: sqlite3.Connection, series: Mapping[Series, int], edges: Sequence[int]
) -> dict[Series, dict[int, _Sum]]:
    """The sums between each two edges, of the series that have any."""
    step = max((step for step in STEPS if math.gcd(*edges) % step == 0), default=STEPS[0])
    with db:
        db.execute("CREATE TEMP TABLE IF NOT EXISTS spans (span INTEGER PRIMARY KEY, first, last)")
        db.execute("DELETE FROM spans")
        spans = zip(range(len(edges)), edges, edges[1:], strict=False)
        db.executemany("INSERT INTO spans VALUES (?, ?, ?)", spans)
        found = {
            each: {row[0]: _Sum(*row[1:]) for row in db.execute(_SUMS, (step, number))}
            for each, number in series.items()
        }
    return {each: sums for each, sums in found.items() if sums}

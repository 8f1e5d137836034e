"""Occupancy and entries over a day or a week."""

import time
from datetime import date, timedelta
from typing import Any
from urllib.parse import urlencode

from nicegui import run, ui

from mmdgcl.io.history import summary
from mmdgcl.io.history.store import reading
from mmdgcl.serve.page import charts, parts
from mmdgcl.serve.page.parts import box, button, icon_button, text
from mmdgcl.serve.venue import Venue

_COLUMNS = {
    "date": "Day",
    "name": "Zone or line",
    "mean": "Mean",
    "peak": "Peak",
    "peak_time": "At",
    "hours_counted": "Hours counted",
    "minutes_over_capacity": "Minutes over capacity",
    "entries": "In",
    "exits": "Out",
}


class HistoryView:
    """One camera's charts and daily summary, and the recent alerts."""

    def __init__(self, venue: Venue) -> None:
        self._path, self._last, stored = venue.settings.history_path, date.today(), []
        with parts.reporting(), reading(self._path) as db:
            stored = [series.camera for series in summary.all_series(db)]
        cameras = list(dict.fromkeys([*venue.cameras, *stored]))
        controls = parts.heading("History", "Time with no count is a gap, and never zero people.")
        if not cameras:
            parts.no_cameras()
            return
        with controls:
            self._camera = parts.picker("Camera", cameras, cameras[0], self._load)
            self._days = parts.choice({1: "Day", 7: "Week"}, 1, self._load)
            with box("bar"):
                icon_button("Earlier", "chevron_left", lambda: self._move(-1))
                self._dates = text("", "strong")
                self._later = icon_button("Later", "chevron_right", lambda: self._move(1))
            button("Daily summary", "download", self._download)
        self._content = box("stack")
        ui.timer(30, self._load)

    @property
    def _first(self) -> date:
        return self._last - timedelta(self._days.value - 1)

    async def _move(self, way: int) -> None:
        self._last = min(self._last + timedelta(way * self._days.value), date.today())
        await self._load()

    def _download(self) -> None:
        query = urlencode({"from": self._first, "to": self._last, "format": "csv"})
        ui.download.from_url(f"/api/summary?{query}")

    async def _load(self) -> None:
        asked = self._first, self._last, self._camera.value
        self._dates.text = " to ".join(dict.fromkeys(f"{day:%a %d %b}" for day in asked[:2]))
        self._later.enabled = self._last < date.today()

        def query() -> tuple[Any, ...]:
            with reading(self._path) as db:
                hourly = summary.timeline(db, *asked, step=3600 if self._days.value == 1 else 21600)
                fine, rows = summary.timeline(db, *asked), summary.daily_summary(db, *asked)
                return fine, hourly, rows, summary.recent_alerts(db, 10)

        with parts.reporting():
            found = await run.io_bound(query)
            current = asked == (self._first, self._last, self._camera.value)
            if found and current and not self._content.is_deleted:
                with self._content.clear():
                    self._draw(*found)

    def _draw(self, fine: Any, hourly: Any, rows: list[Any], alerts: list[Any]) -> None:
        if any(row["peak"] is not None or row["entries"] is not None for row in rows):
            _tiles(rows)
            span = self._span(hourly)
            with box("card padded"):
                text("Occupancy", "subtitle")
                text(f"People, as the mean of each {_length(fine['step'])}", "muted small")
                ui.echart(charts.occupancy(fine, span)).classes("chart")
            if any(row["line"] for row in rows):
                with box("card padded"):
                    text("Entries", "subtitle")
                    text(f"Crossings in each {_length(hourly['step'])}", "muted small")
                    ui.echart(charts.entries(hourly, span)).classes("chart low")
            _table(rows)
        else:
            about = "This camera gave no count then. Choose another day, or wait a moment."
            parts.empty("event_busy", "Nothing was counted", about)
        if alerts:
            with box("card padded"):
                text("Recent alerts", "subtitle")
                for alert in alerts:
                    with box("bar item"):
                        raised = alert["state"] == "raised"
                        icon = ui.icon("warning" if raised else "check_circle")
                        icon.props(f"color={'negative' if raised else 'positive'}")
                        text(alert["message"], "grow")
                        text(alert["clock"][:16].replace("T", " "), "muted small figures")

    def _span(self, hourly: Any) -> tuple[float, float]:
        """All of the days; but of today, only the hours from its first count until now."""
        days = summary.midnights(self._first, self._last)
        if self._first != date.today():
            return days[0], days[-1]
        lists = [each.get("mean") or each["entries"] for each in hourly["series"]]
        hours = list(enumerate(hourly["times"]))
        counted = (start for at, start in hours if any(each[at] is not None for each in lists))
        return next(counted, days[0]), next((t for _, t in hours if t > time.time()), days[-1])


def _length(seconds: int) -> str:
    number, unit = (seconds // 60, "minute") if seconds < 3600 else (seconds // 3600, "hour")
    return unit if number == 1 else f"{number} {unit}s"


def _tiles(rows: list[dict[str, Any]]) -> None:
    tiles = []
    if whole := [r for r in rows if r["zone"] == summary.WHOLE_VIEW and r["peak"] is not None]:
        top, hours = max(whole, key=lambda r: r["peak"]), [r["hours_counted"] for r in whole]
        mean = sum(r["mean"] * r["hours_counted"] for r in whole) / (sum(hours) or 1)
        when = f"{date.fromisoformat(top['date']):%a} at {top['peak_time'][:5]}"
        tiles += [
            ("Peak", f"{top['peak']:,.0f}", when),
            ("Mean", f"{mean if sum(hours) else top['mean']:,.0f}", "while counting"),
            (
                "Counted",
                f"{sum(hours):.1f} h" if sum(hours) >= 1 else f"{60 * sum(hours):.0f} min",
                "the rest is gaps",
            ),
        ]
    if lines := [row for row in rows if row["entries"] is not None]:
        entries, exits = (sum(row[key] for row in lines) for key in ("entries", "exits"))
        tiles.append(("Entries", f"{entries:,}", f"and {exits:,} exits"))
    with box("tiles"):
        for title, figure, about in tiles:
            with box("card padded"):
                text(title, "muted small")
                text(figure, "big")
                text(about, "muted small")


def _table(rows: list[dict[str, Any]]) -> None:
    shown = [
        {key: f"{value:.1f}" if isinstance(value, float) else value for key, value in row.items()}
        | {"id": number, "name": row["zone"] or row["line"]}
        for number, row in enumerate(rows)
    ]
    columns = [
        {"name": key, "field": key, "label": label, "align": "left" if at < 2 else "right"}
        for at, (key, label) in enumerate(_COLUMNS.items())
        if any(row[key] is not None for row in shown)
    ]
    with box("card padded"):
        text("By day", "subtitle")
        ui.table(columns=columns, rows=shown).props("flat dense")

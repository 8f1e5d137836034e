"""The cameras, live."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlencode

from nicegui import ui

from mmdgcl.serve.page import parts
from mmdgcl.serve.page.parts import box, in_words, text
from mmdgcl.serve.pictures import reduction
from mmdgcl.serve.venue import Venue

_STATUSES = {
    "ok": ("Live", "good", ""),
    "connecting": ("Connecting", "", "Waiting for the first frame"),
    "frozen": ("Frozen", "warn", "The picture has stopped changing, so the count may be stale"),
    "blank": ("Blank", "warn", "The picture shows no scene"),
    "noise": ("No signal", "warn", "The picture is only noise"),
    "wrong-shape": ("Wrong shape", "bad", "Its zones were drawn on another shape; draw them again"),
}
_TRACKING = {"ok": "", "slow": "too slow: people are missed"}


class LiveView:
    """A card for each camera."""

    def __init__(self, venue: Venue) -> None:
        about = "Counts with their 90% range. No picture is stored."
        with parts.heading("Live", about):
            if venue.cameras:
                self._people = parts.people_switch(venue, self._refresh)
        if not venue.cameras:
            parts.no_cameras()
            return
        self._venue = venue
        with box("grid"):
            self._cards = [_Card(venue, name) for name in venue.cameras]
        self._refresh()
        ui.timer(min(max(venue.settings.every, 0.5), 1), self._refresh)

    def _refresh(self) -> None:
        for card, state in zip(self._cards, self._venue.states(), strict=True):
            card.show(state, bool(self._people.value))


class _Card:
    def __init__(self, venue: Venue, name: str) -> None:
        self._venue, self._name = venue, name
        self._layout: object = None
        with box("card camera"):
            with box("bar"):
                text(name, "subtitle grow")
                self._status = text("", "chip")
            self._picture = ui.interactive_image().classes("picture")
            with box("picture blank") as self._blank:
                ui.icon("videocam_off")
                self._why = text()
            with box("body"):
                with box("figure"):
                    self._count, self._range = text("", "big"), text("", "muted grow")
                    self._clock = text("", "muted small")
                self._note, self._rows = text("", "small warn-text"), box("rows")

    def show(self, state: Mapping[str, Any], people: bool) -> None:
        status, seen = state["status"], self._venue.monitor.latest.get(self._name)
        label, tone, why = _STATUSES.get(status, (status.capitalize(), "bad", state["problem"]))
        self._status.set_text(label).classes(replace=f"chip {tone}")
        count, bounds = in_words(state)
        self._count.text = count
        self._range.text = bounds if state["count"] is None else f"people {bounds and '·'} {bounds}"
        self._clock.text = (state["clock"] or "")[11:19]
        image = seen.image if seen and state["count"] is not None else None
        self._picture.visible, self._blank.visible = image is not None, image is None
        self._why.text = self._note.text = why or ""
        self._note.visible = image is not None and bool(why)
        full = {
            name
            for name, zone in state["zones"].items()
            if zone["capacity"] and (zone["count"] or 0) > zone["capacity"]
        }
        if image is not None:
            query = urlencode({"people": people, "overlay": "density", "at": state["clock"]})
            self._picture.source = f"/api/cameras/{quote(self._name, safe='')}/picture?{query}"
            step, view = reduction(image.shape), self._venue.monitor.zoning.of(self._name)
            self._picture.content = parts.svg_view(view, image[::step, ::step].shape, full)
        self._show_rows(state, full)

    def _show_rows(self, state: Mapping[str, Any], full: set[str]) -> None:
        zones, lines = state["zones"], state["lines"]
        if (layout := ([*zones], [*lines])) != self._layout:
            self._layout = layout
            with self._rows.clear():
                self._zones = {name: _row("crop_free", name) for name in zones}
                self._lines = {name: _row("sync_alt", name) for name in lines}
                if not (zones or lines):
                    ui.link("Draw zones and lines", "/zones").classes("small")
        for name, zone in zones.items():
            (note, figure, meter), capacity = self._zones[name], zone["capacity"]
            count, bounds = in_words(zone)
            density = "" if zone["per_m2"] is None else f"{zone['per_m2']:.1f}/m²"
            note.text = " · ".join(filter(None, [bounds, density]))
            figure.text = f"{count} of {capacity:,}" if capacity else count
            meter.visible = bool(capacity)
            meter.value = round(min((zone["count"] or 0) / (capacity or 1), 1), 2)
            tone = "negative" if name in full else "warning" if meter.value > 0.85 else "primary"
            meter.props(f"color={tone}")
        for name, line in lines.items():
            note, figure, meter = self._lines[name]
            note.text = _TRACKING.get(line["status"], line["status"]) or "today"
            figure.text, meter.visible = f"{line['in']:,} in · {line['out']:,} out", False


def _row(icon: str, name: str) -> tuple[ui.label, ui.label, ui.linear_progress]:
    with box("item"):
        with box("bar"):
            ui.icon(icon).classes("muted")
            text(name, "strong clipped")
            note, figure = text("", "muted small grow"), text("", "strong figures")
        return note, figure, ui.linear_progress(show_value=False, size="5px").props("rounded")

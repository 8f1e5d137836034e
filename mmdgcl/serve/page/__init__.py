"""The page, in NiceGUI. Users' names reach it only as the text of elements, or escaped in SVG."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import nicegui
from fastapi import FastAPI, Response
from fastapi.exception_handlers import http_exception_handler
from fastapi.responses import JSONResponse
from nicegui import Client, ui

from mmdgcl.serve.page.correct import CorrectView
from mmdgcl.serve.page.count import CountView
from mmdgcl.serve.page.history import HistoryView
from mmdgcl.serve.page.live import LiveView
from mmdgcl.serve.page.parts import box, heading, text
from mmdgcl.serve.page.zones import ZonesView
from mmdgcl.serve.venue import Venue

MAX_OPEN_PAGES = 200
_VIEWS: dict[str, tuple[str, Callable[[Venue], Any]]] = {
    "Live": ("videocam", LiveView),
    "Count": ("add_photo_alternate", CountView),
    "Zones": ("polyline", ZonesView),
    "History": ("insights", HistoryView),
    "Correct": ("tune", CorrectView),
}
_PARTS = {
    "counting": "Counting has stopped",
    "tracking": "Lines are not being counted",
    "history": "The history cannot be written, so its rows wait in memory",
    "webhook": "Alerts are not reaching the webhook",
}
_ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 32 32"><rect width="32" height="32" '
    'rx="8" fill="#3b5bdb"/><g fill="#fff"><circle cx="16" cy="10" r="3.6"/><circle cx="9.5" '
    'cy="21" r="3.6"/><circle cx="22.5" cy="21" r="3.6"/></g></svg>'
)


def add_pages(app: FastAPI, venue: Venue) -> None:
    """Mount the page on an app. NiceGUI keeps its state in the process, so call this once."""

    def add(path: str, name: str, build: Callable[[Venue], Any]) -> None:
        @ui.page(path, title=f"{name} · mmdgcl", response_timeout=30)
        def page() -> Response | None:
            if len(Client.instances) > MAX_OPEN_PAGES:
                ui.context.client.delete()
                return JSONResponse({"detail": "too many pages are open"}, 503)
            with _frame(venue, name):
                build(venue)
            return None

    for name, (_, view) in _VIEWS.items():
        add(f"/{name.lower()}", name, view)
    first = "Live" if venue.cameras else "Count"
    add("/", first, _VIEWS[first][1])
    add("/docs", "API", lambda venue: _reference(app.openapi()))
    # NiceGUI's own answer is a page, which it would keep in memory for a while.
    nicegui.app.add_exception_handler(404, http_exception_handler)  # type: ignore[arg-type]
    nicegui.app.colors(primary="#3b5bdb", positive="#12805c", negative="#c92a2a", warning="#b35c00")
    ui.add_css(Path(__file__).with_name("style.css").read_text(encoding="utf-8"), shared=True)
    ui.run_with(
        app,
        favicon=_ICON,
        language="en-US",
        tailwind=False,
        reconnect_timeout=20,
        message_history_length=200,
        binding_refresh_interval=None,
        show_welcome_message=False,
    )


def _frame(venue: Venue, current: str) -> ui.element:
    """Draw the navigation and the alerts, and return the element for the view."""
    with box("top", "header"):
        with ui.link(target="/").classes("brand"):
            ui.html(_ICON, sanitize=False)
            text("mmdgcl")
        with box("tabs", "nav"):
            for name, (icon, _) in _VIEWS.items():
                with ui.link(target=f"/{name.lower()}").classes("on" if name == current else ""):
                    ui.icon(icon)
                    text(name)
        ui.link("API", "/docs").classes("aside")
    with box("view") as main:
        banners = box("banners").props("role=alert")
    shown: list[tuple[str, str, str]] = []

    def refresh() -> None:
        alerts = venue.monitor.alerts.active.values()
        now = [(each["kind"], each["message"], f"Since {each['clock'][11:16]}") for each in alerts]
        now += (("server", _PARTS[part], why) for part, why in venue.monitor.problems().items())
        if now != shown:
            shown[:] = now
            with banners.clear():
                for kind, message, detail in now:
                    with box(f"banner {'bad' if kind == 'capacity' else 'warn'}"):
                        ui.icon({"capacity": "groups", "camera": "videocam_off"}.get(kind, "error"))
                        text(message, "strong")
                        text(detail, "detail")

    refresh()
    ui.timer(1, refresh)
    return main


def _reference(openapi: dict[str, Any]) -> None:
    with heading("HTTP API", "The same records as the commands print."):
        ui.link("openapi.json", "/openapi.json")
    with box("card"):
        for path, methods in openapi["paths"].items():
            for method, about in methods.items():
                names = [each["name"] for each in about.get("parameters", ())]
                for content in about.get("requestBody", {}).get("content", {}).values():
                    form = content["schema"]["$ref"].rpartition("/")[2]
                    names = [*openapi["components"]["schemas"][form]["properties"], *names]
                with box("endpoint"):
                    text(f"{method.upper()} {path}", "code")
                    text(about["description"])
                    text(" · ".join(names), "muted small")

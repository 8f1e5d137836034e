"""What the views are made of."""

import html
import logging
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from nicegui import events, ui
from starlette.exceptions import HTTPException

from mmdgcl.errors import InputError
from mmdgcl.io.zones import View
from mmdgcl.serve.venue import Venue

MAX_FILES = 100
ZONE, LINE, EXCLUDED, FULL = "#ffd43b", "#3bc9db", "#adb5bd", "#ff6b6b"


def box(classes: str, tag: str = "div") -> ui.element:
    """Return an element with classes of style.css."""
    return ui.element(tag).classes(classes)


def text(words: str = "", classes: str = "") -> ui.label:
    """Return plain text."""
    return ui.label(words).classes(classes)


def button(label: str, icon: str, action: Any, kind: str = "outline") -> ui.button:
    """Return a button: "outline", "flat" or, for the main action, "unelevated"."""
    return ui.button(label, icon=icon, on_click=action).props(f"no-caps {kind}")


def icon_button(label: str, icon: str, action: Any) -> ui.button:
    """Return a round button, whose `label` is its tooltip."""
    made = ui.button(icon=icon, on_click=action, color="grey-8").props("flat round dense")
    made.props["aria-label"] = made.props["title"] = label
    return made


def choice(options: Any, value: Any, action: Any) -> ui.toggle:
    """Return a row of options, of which one is chosen."""
    return ui.toggle(options, value=value, on_change=action).props("no-caps unelevated")


def picker(label: str, options: Any, value: Any, action: Any = None) -> ui.select:
    """Return a drop-down list."""
    made = ui.select(options, label=label, value=value, on_change=action)
    return made.props("outlined dense options-dense").classes("picker")


def heading(title: str, about: str) -> ui.element:
    """Draw a view's title, and return the element for its controls."""
    with box("heading"):
        with box("titles"):
            text(title, "title").props("role=heading aria-level=1")
            text(about, "muted")
        return box("controls")


def step(number: int, title: str, about: str) -> None:
    """Draw the title of a numbered step."""
    with box("step"):
        text(str(number), "number")
        with box("grow"):
            text(title, "subtitle")
            text(about, "muted small")


def empty(icon: str, title: str, about: str, command: str = "") -> ui.element:
    """Draw what stands in place of missing content, and return it."""
    with box("card empty") as element:
        ui.icon(icon)
        text(title, "subtitle")
        text(about, "muted")
        if command:
            text(command, "code command")
    return element


def no_cameras() -> None:
    """Say how to add a camera."""
    about = "Name them when you start the server. Any video file can stand in for one."
    with empty("videocam_off", "No cameras yet", about, "mmdgcl serve --cameras cameras.txt"):
        text("mmdgcl serve hall=clip.mp4", "code command")


def people_switch(venue: Venue, action: Callable[[], Any]) -> ui.switch:
    """Return the switch that shows pictures. It is off whenever a view opens."""
    switch = ui.switch("Show people", on_change=action)
    switch.set_visibility(not venue.settings.hide_people)
    return switch


def in_words(found: Mapping[str, Any]) -> tuple[str, str]:
    """Return a record's count and its range as they are shown."""
    if found["count"] is None:
        return "\N{EN DASH}", "no count"
    known = found.get("low") is not None
    return f"{found['count']:,.0f}", f"{found['low']:,} to {found['high']:,}" if known else ""


@contextmanager
def reporting() -> Iterator[None]:
    """Show an error as a notice, and go on."""
    try:
        yield
    except (InputError, OSError, HTTPException) as error:
        why = getattr(error, "detail", None) or getattr(error, "strerror", None) or str(error)
        ui.notify(why, type="negative", multi_line=True, timeout=10_000)
    except Exception as error:  # Such as a full GPU.
        logging.getLogger(__name__).exception("A page's action failed")
        ui.notify(f"That failed ({type(error).__name__}); see the server's log.", type="negative")


def drop_area(venue: Venue, title: str, take: Callable[[str, bytes], Awaitable[Any]]) -> None:
    """Draw a place to drop photos and videos. `take` is given each one's name and content."""
    limits = f"{venue.settings.max_upload_mb} MB and {MAX_FILES} files at a time"

    async def arrived(event: events.MultiUploadEventArguments) -> None:
        upload.reset()
        with reporting(), venue.places.take("uploads"):
            for file in event.files[:MAX_FILES]:
                if not upload.is_deleted:
                    await take(file.name or "upload", await file.read())

    def refuse(why: str) -> None:
        upload.reset()
        ui.notify(why, type="negative")

    with box("drop"):
        upload = ui.upload(
            multiple=True,
            auto_upload=True,
            max_files=MAX_FILES,
            # Less what the request itself needs.
            max_total_size=venue.settings.max_upload_bytes - (1 << 16),
            on_multi_upload=arrived,
            on_rejected=lambda: ui.notify(f"Some files are left out: {limits}.", type="negative"),
        )
        upload.on("failed", lambda: refuse("The server is busy or has gone; try again."), args=[])
        with box("invitation"):
            ui.icon("upload_file")
            text(title, "strong")
            text(f"or click to choose · {limits}", "muted small")


def svg_outline(xy: np.ndarray, colour: str, closed: bool = True, fill: float = 0.12) -> str:
    """Return a polygon or a polyline, whose stroke has one width at any zoom."""
    points = " ".join(f"{x:.1f},{y:.1f}" for x, y in xy)
    paint = "#000" if colour == EXCLUDED else colour
    return (
        f'<{"polygon" if closed else "polyline"} points="{points}" stroke="{colour}" '
        f'fill="{paint}" fill-opacity="{0.5 if colour == EXCLUDED else fill}" class="outline"/>'
    )


def svg_label(xy: np.ndarray, words: str, colour: str, size: float) -> str:
    """Return a user's words, centred on a point."""
    return (
        f'<text x="{xy[0]:.1f}" y="{xy[1]:.1f}" font-size="{size:.1f}" fill="{colour}" '
        f'stroke-width="{size / 4:.1f}" class="caption">{html.escape(words)}</text>'
    )


def svg_line(ends: np.ndarray, name: str, size: float) -> str:
    """Return a counting line, with an arrow that points in."""
    along = size * (ends[1] - ends[0]) / max(float(np.linalg.norm(ends[1] - ends[0])), 1e-6)
    middle, inward = ends.mean(0), np.array([along[1], -along[0]])
    arrow = np.array([middle - along / 2.5, middle + inward * 0.7, middle + along / 2.5])
    drawn = svg_outline(ends, LINE, closed=False) + svg_outline(arrow, LINE, fill=1)
    return drawn + svg_label(0.85 * ends[0] + 0.15 * ends[1], name, LINE, size)


def svg_view(view: View | None, size_hw: Any, full: Any = ()) -> str:
    """Return a view's shapes on a picture of `size_hw`; the zones in `full` are red."""
    if view is None:
        return ""
    size, drawn = view.size_hw[1] / 28, [svg_outline(xy, EXCLUDED) for xy in view.excluded]
    for name, zone in view.zones.items():
        colour = FULL if name in full else ZONE
        drawn += (svg_outline(xy, colour) for xy in zone.polygons)
        drawn.append(svg_label(zone.polygons[0].mean(0), name, colour, size))
    drawn += (svg_line(ends, name, size) for name, ends in view.lines.items())
    scale = f"{size_hw[1] / view.size_hw[1]} {size_hw[0] / view.size_hw[0]}"
    return f'<g transform="scale({scale})">{"".join(drawn)}</g>'

"""Drawing and editing zones, exclusions and lines on a camera's frame."""

from dataclasses import dataclass, field
from itertools import count
from typing import Any, Literal

import numpy as np
from nicegui import events, run, ui

from mmdgcl.errors import InputError
from mmdgcl.io.zones import View, Zone
from mmdgcl.serve.page import parts
from mmdgcl.serve.page.parts import box, button, icon_button, text
from mmdgcl.serve.pictures import data_url, reduction, render
from mmdgcl.serve.venue import Venue

Kind = Literal["zone", "exclusion", "line"]

_TOOLS: dict[Kind, tuple[str, str, str]] = {
    "zone": ("crop_free", parts.ZONE, "Click its corners, around people's heads. Then Finish."),
    "exclusion": ("block", parts.EXCLUDED, "Click the corners of what not to count. Then Finish."),
    "line": ("sync_alt", parts.LINE, "Click its two ends on the floor. The arrow points in."),
}
_GRAB = 0.025  # of the picture's width
_ONLY_DRAGS = "(e) => { if (e.mouse_event_type !== 'pointermove' || e.buttons) emit(e) }"


@dataclass(eq=False)
class _Shape:
    kind: Kind
    xy: np.ndarray = field(default_factory=lambda: np.zeros((0, 2)))
    name: str = ""
    area_m2: float | None = None
    capacity: float | None = None


def _shapes_of(view: View) -> list[_Shape]:
    shapes = [
        _Shape("zone", xy.copy(), name, *(() if part else (zone.area_m2, zone.capacity)))
        for name, zone in view.zones.items()
        for part, xy in enumerate(zone.polygons)
    ]
    shapes += (_Shape("line", xy.copy(), name) for name, xy in view.lines.items())
    return shapes + [_Shape("exclusion", xy.copy()) for xy in view.excluded]


def _add_shapes(view: View, shapes: list[_Shape]) -> View:
    for shape in shapes:
        name = shape.name.strip()
        if shape.kind == "exclusion":
            view.excluded.append(shape.xy)
        elif not name or (shape.kind == "line" and name in view.lines):
            raise InputError(f"Give each {shape.kind} a name of its own.")
        elif shape.kind == "line":
            view.lines[name] = shape.xy
        else:
            if not all(n is None or 0 < n <= 1e9 for n in (shape.area_m2, shape.capacity)):
                raise InputError(f"The area and the capacity of {name} must be above 0, or empty.")
            # Shapes with one name are one zone, as in LabelMe.
            zone = view.zones.setdefault(name, Zone())
            zone.polygons.append(shape.xy)
            zone.area_m2 = zone.area_m2 or shape.area_m2
            zone.capacity = zone.capacity or (int(np.ceil(shape.capacity or 0)) or None)
    return view


class ZonesView:
    """A frame to draw on, beside the list of its shapes. Nothing changes until it is saved."""

    def __init__(self, venue: Venue) -> None:
        self._venue = venue
        self._drafts: dict[str, list[_Shape]] = {}
        self._unsaved: set[str] = set()
        self._drawing: _Shape | None = None
        self._held: tuple[_Shape, int] | None = None
        self._seen: Any = None
        controls = parts.heading("Zones", "Where to count, what to leave out, and the doors.")
        if not venue.cameras:
            parts.no_cameras()
            return
        with controls:
            names = list(venue.cameras)
            self._camera = parts.picker("Camera", names, names[0], self._open)
            self._people = parts.people_switch(venue, self._show_frame)
            self._save_button = button("Save", "check", self._save, "unelevated")
        about = "Zones are drawn on a frame. This view opens as soon as the camera sends one."
        self._waiting = parts.empty("videocam_off", "This camera has no picture now", about)
        with box("split") as self._editor:
            with box("card"):
                with box("toolbar"):
                    self._tools = [
                        button(f"Add {kind}", icon, lambda kind=kind: self._begin(kind))
                        for kind, (icon, _, _) in _TOOLS.items()
                    ]
                    self._done = button("Finish", "done", self._finish, "unelevated")
                    self._cancel = button("Cancel", "close", lambda: self._begin(None))
                    self._hint = text("", "muted small grow")
                kinds = ["pointerdown", "pointermove", "pointerup"]
                self._picture = ui.interactive_image(events=kinds).classes("picture canvas")
                self._picture.on("mouse", self._pointer, js_handler=_ONLY_DRAGS)
            self._list = box("stack")
        self._open()
        ui.timer(1, lambda: None if self._seen else self._open())

    @property
    def _shapes(self) -> list[_Shape]:
        return self._drafts[self._camera.value]

    @property
    def _size_hw(self) -> tuple[int, int]:
        return self._seen.image.shape[:2]

    def _open(self) -> None:
        seen = self._venue.monitor.latest.get(name := self._camera.value)
        self._seen, self._drawing = seen if seen and seen.image is not None else None, None
        self._editor.visible, self._waiting.visible = bool(self._seen), not self._seen
        if not self._seen:
            self._save_button.disable()
            return
        if name not in self._unsaved:
            view, self._drafts[name] = self._venue.monitor.zoning.of(name), []
            with parts.reporting():
                self._drafts[name] = _shapes_of(view.scaled(self._size_hw)) if view else []
        self._show_frame()
        self._show_list()

    def _show_frame(self) -> None:
        if seen := self._seen:
            people = bool(self._people.value) and not self._venue.settings.hide_people
            overlay: Any = "none" if people else "density"
            self._picture.source = data_url(render(seen.image, seen.counted, people, overlay))
            self._draw()

    def _begin(self, kind: Kind | None) -> None:
        self._drawing = _Shape(kind) if kind else None
        self._draw()

    def _pointer(self, event: events.GenericEventArguments) -> None:
        action, (height, width) = event.args["mouse_event_type"], self._size_hw
        xy = np.array([event.args["image_x"], event.args["image_y"]], float)
        xy = np.nan_to_num(xy * reduction(self._size_hw)).clip(0, (width, height))

        def distance(corner: tuple[_Shape, int]) -> float:
            return float(np.linalg.norm(corner[0].xy[corner[1]] - xy)) / width

        if (shape := self._drawing) and action == "pointerdown":
            closes = len(shape.xy) >= 3 and distance((shape, 0)) < _GRAB
            shape.xy = shape.xy if closes else np.vstack([shape.xy, xy])
            if closes or (shape.kind, len(shape.xy)) == ("line", 2):
                self._finish()
        elif action == "pointerdown":
            corners = [(each, at) for each in self._shapes for at in range(len(each.xy))]
            nearest = min(corners, key=distance, default=None)
            self._held = nearest if nearest and distance(nearest) < 2 * _GRAB else None
        elif self._held and action == "pointermove":
            self._held[0].xy[self._held[1]] = xy
            self._unsaved.add(self._camera.value)
        else:
            self._held = None
        self._draw()

    def _finish(self) -> None:
        if shape := self._drawing:
            names, taken = (f"{shape.kind} {n}" for n in count(1)), {s.name for s in self._shapes}
            shape.name, self._drawing = next(name for name in names if name not in taken), None
            self._change(lambda: self._shapes.append(shape))

    def _change(self, change: Any, relist: bool = True) -> None:
        change()
        self._unsaved.add(self._camera.value)
        (self._show_list if relist else self._draw)()

    def _draw(self) -> None:
        size, drawn, drawing = self._size_hw[1] / 40, [], self._drawing
        for shape in [*self._shapes, *filter(None, [drawing])]:
            colour = _TOOLS[shape.kind][1]
            if shape.kind == "line" and shape is not drawing:
                drawn.append(parts.svg_line(shape.xy, shape.name, size))
            else:
                drawn.append(parts.svg_outline(shape.xy, colour, closed=shape is not drawing))
            if shape.kind == "zone" and shape is not drawing:
                drawn.append(parts.svg_label(shape.xy.mean(0), shape.name, colour, size))
            drawn += (
                f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{size / 3:.1f}" fill="{colour}"/>'
                for x, y in shape.xy
            )
        scale = 1 / reduction(self._size_hw)
        self._picture.content = f'<g transform="scale({scale})">{"".join(drawn)}</g>'
        hint = "Drag a corner to move it." if self._shapes else "Choose a shape to add."
        if not self._people.value and self._people.visible:
            hint += " Turn on Show people to see the frame."
        self._hint.text = _TOOLS[drawing.kind][2] if drawing else hint
        for tool in self._tools:
            tool.visible = drawing is None
        self._cancel.visible = drawing is not None
        self._done.visible = drawing is not None and drawing.kind != "line"
        self._done.enabled = drawing is not None and len(drawing.xy) >= 3
        self._save_button.enabled = self._camera.value in self._unsaved

    def _show_list(self) -> None:
        with self._list.clear():
            for shape in self._shapes:
                self._show_shape(shape)
            if not self._shapes:
                about = "A zone gets its own count and capacity. A line counts entries."
                parts.empty("polyline", "Nothing drawn yet", about)
        self._draw()

    def _show_shape(self, shape: _Shape) -> None:
        def entry(kind: Any, label: str, key: str) -> None:
            def typed(event: Any) -> None:
                self._change(lambda: setattr(shape, key, event.value), relist=False)

            made = kind(label, value=getattr(shape, key), on_change=typed)
            made.props("outlined dense").classes("grow")

        def turn() -> None:
            shape.xy = shape.xy[::-1]

        with box("card padded shape"):
            with box("bar"):
                ui.icon(_TOOLS[shape.kind][0]).classes(f"swatch {shape.kind}")
                if shape.kind == "exclusion":
                    text("Left out of every count", "grow")
                else:
                    entry(ui.input, f"{shape.kind.capitalize()} name", "name")
                if shape.kind == "line":
                    icon_button("Swap in and out", "swap_horiz", lambda: self._change(turn))
                remove = self._shapes.remove
                icon_button("Delete", "delete", lambda: self._change(lambda: remove(shape)))
            if shape.kind == "zone":
                with box("bar"):
                    entry(ui.number, "Area in m²", "area_m2")
                    entry(ui.number, "Capacity", "capacity")

    async def _save(self) -> None:
        if self._drawing and len(self._drawing.xy) >= 3:
            self._finish()
        name = self._camera.value
        with parts.reporting():
            view = View(self._venue.settings.zones_path, self._size_hw, name=name)
            await run.io_bound(self._venue.save_view, _add_shapes(view, self._shapes))
            self._unsaved.discard(name)
            self._save_button.disable()
            ui.notify("Saved. The camera now counts with these zones.", type="positive")

"""Correcting the counter: keeping frames, labelling them, and fine-tuning."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from nicegui import events, run, ui

from mmdgcl.errors import InputError
from mmdgcl.io.media.images import read_image
from mmdgcl.serve.labelling import Kept
from mmdgcl.serve.page import parts
from mmdgcl.serve.page.finetune import FineTunePanel
from mmdgcl.serve.page.parts import box, button, icon_button, text
from mmdgcl.serve.pictures import data_url, reduction, render
from mmdgcl.serve.venue import Venue

_MAX_SIDE = 2560
_DOT = 1 / 170  # a head's radius, as a part of the width that is in view


class CorrectView:
    """The three steps, one below the other. Each click on a frame is saved at once."""

    def __init__(self, venue: Venue) -> None:
        self._venue, self._labels = venue, venue.labelling
        self._frames: list[Kept] = []
        self._frame: Kept | None = None
        self._undo: list[np.ndarray] = []
        self._listed: list[Path] | None = None
        self._size_hw = (1, 1)
        parts.heading("Correct", "Teach the counter your own cameras, and see how much it gains.")
        if venue.settings.hide_people:
            about = "This server was started with --hide-people, so it keeps and shows no frames."
            parts.empty("visibility_off", "Labelling is off", about)
            return
        with box("card padded"):
            parts.step(1, "Keep some frames", "Five or more of each camera, quiet and busy ones.")
            with box("controls"):
                for name in venue.cameras:
                    button(f"Keep a frame of {name}", "photo_camera", lambda n=name: self._take(n))
            parts.drop_area(venue, "Drop photos or a video to label", self._keep_upload)
            text(f"They are stored in {self._labels.folder} until you delete them.", "muted small")
        with box("card padded"):
            parts.step(2, "Label them", "Type the true count, or for more gain correct the heads.")
            self._nothing = text("The frames that you keep appear here.", "muted")
            with box("split") as self._editor:
                self._build_editor()
        with box("card padded"):
            parts.step(
                3, "Fine-tune", "Each frame is scored by weights that did not learn from it."
            )
            self._panel = FineTunePanel(venue)
        self._editor.visible = False
        ui.timer(0, self._reload, once=True)

    def _build_editor(self) -> None:
        with box("stack"):
            with box("scroller"):
                self._picture = ui.interactive_image(on_mouse=self._click).classes("picture")
            with box("controls"):
                text("Click a missed head to add it, or a dot to remove it.", "muted small grow")
                icon_button("Undo", "undo", self._take_back)
                self._zoom = parts.choice(
                    {n: f"{n}\N{MULTIPLICATION SIGN}" for n in (1, 2, 4)}, 1, self._draw
                )
        with box("stack"):
            with box("figure"):
                self._marked = text("", "big")
                text("heads marked", "muted grow")
                with icon_button("Delete this frame", "delete", None), ui.menu():
                    ui.menu_item("Delete it and its labels for good", self._delete)
            button("Heads are right", "done_all", self._confirm)
            self._typed = ui.number("Or type the true count", min=0, precision=0)
            self._typed.props("outlined dense").on("blur", self._save_count, args=[])
            self._typed.on("keydown.enter", self._next, args=[])
            button("Next frame", "arrow_forward", self._next, "unelevated")
            self._list = box("frames")

    async def _take(self, camera: str) -> None:
        with parts.reporting():
            seen = self._venue.monitor.latest.get(camera)
            if not (seen and seen.counted and seen.image is not None):
                raise InputError(f"{camera} shows no scene now.")
            path = await run.io_bound(self._labels.keep, camera, seen.image, seen.counted)
            await self._reload(path)

    async def _keep_upload(self, name: str, data: bytes) -> None:
        notice = ui.notification(f"Finding the heads in {name}", spinner=True, timeout=None)
        with parts.reporting():
            counter = self._venue.counter_for(None)
            await run.io_bound(self._labels.keep_upload, counter, name, data)
        if not self._editor.is_deleted:
            notice.dismiss()
            await self._reload(self._frame.path if self._frame else None)

    async def _reload(self, wanted: Path | None = None) -> None:
        self._save_count()
        with parts.reporting():
            self._frames = await run.io_bound(self._labels.frames) or []
        order = sorted(self._frames, key=lambda f: (f.path != wanted, f.true_count is not None))
        if not self._editor.is_deleted:
            await self._open(next(iter(order), None))

    async def _open(self, frame: Kept | None) -> None:
        self._save_count()
        # Until the picture has come, a click belongs to no frame.
        self._frame, self._undo = None, []
        self._editor.visible, self._nothing.visible = bool(frame), not frame

        def load(path: Path) -> tuple[Any, bytes]:
            return (image := read_image(path)).shape[:2], render(
                image, None, True, "none", _MAX_SIDE
            )

        with parts.reporting():
            if frame and (loaded := await run.io_bound(load, frame.path)):
                self._frame, self._size_hw = frame, loaded[0]
                self._picture.source, self._typed.value = data_url(loaded[1]), frame.typed
        self._changed()

    async def _next(self) -> None:
        if self._frame in self._frames:
            await self._open(
                self._frames[(self._frames.index(self._frame) + 1) % len(self._frames)]
            )

    async def _confirm(self) -> None:
        if self._frame:
            self._set_heads(self._frame.heads)
            await self._next()

    async def _delete(self) -> None:
        if frame := self._frame:
            with parts.reporting():
                self._labels.delete(frame)
                self._frame = None
            await self._reload()

    def _click(self, event: events.MouseEventArguments) -> None:
        if frame := self._frame:
            xy = np.array([event.image_x, event.image_y]) * reduction(self._size_hw, _MAX_SIDE)
            xy = np.nan_to_num(xy).clip(0, np.array(self._size_hw[::-1]) - 0.1)
            distances = np.linalg.norm(frame.heads - xy, axis=1)
            self._undo = [*self._undo[-50:], frame.heads]
            if len(distances) and distances.min() < 1.8 * self._radius:
                self._set_heads(np.delete(frame.heads, distances.argmin(), 0))
            else:
                self._set_heads(np.vstack([frame.heads, xy]))

    def _take_back(self) -> None:
        if self._undo:
            self._set_heads(self._undo.pop())

    def _set_heads(self, heads: np.ndarray) -> None:
        if self._frame:
            with parts.reporting():
                self._labels.correct(self._frame, heads, self._size_hw)
            self._changed()

    def _save_count(self) -> None:
        if self._frame and self._typed.value != self._frame.typed:
            with parts.reporting():
                self._labels.type_count(self._frame, self._typed.value)
            self._changed()

    @property
    def _radius(self) -> float:
        return self._size_hw[1] * _DOT / self._zoom.value**0.7

    def _draw(self) -> None:
        heads = self._frame.heads if self._frame else ()
        dots = (f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{self._radius:.1f}"/>' for x, y in heads)
        scale = 1 / reduction(self._size_hw, _MAX_SIDE)
        drawn = f'<g transform="scale({scale})" class="heads">{"".join(dots)}</g>'
        # People in the excluded areas are not to be marked or counted.
        view = self._venue.monitor.zoning.of(self._frame.camera) if self._frame else None
        view = view and replace(view, zones={}, lines={})
        self._picture.content = parts.svg_view(view, np.multiply(self._size_hw, scale)) + drawn
        self._picture.style(f"width: {100 * self._zoom.value}%")
        self._marked.text = f"{len(heads):,}"

    def _changed(self) -> None:
        self._draw()
        self._panel.show_labels(self._frames)
        listed = [frame.path for frame in self._frames]
        if listed != self._listed:
            self._listed = listed
            with self._list.clear():
                self._rows = [self._row(number) for number in range(len(listed))]
        for (row, chip), frame in zip(self._rows, self._frames, strict=True):
            row.classes(replace="frame on" if frame is self._frame else "frame")
            kind = "heads" if frame.typed is None else "typed"
            done = frame.true_count is not None
            chip.text = f"{frame.true_count:,.0f} {kind}" if done else "to label"
            chip.classes(replace="chip good" if done else "chip")

    def _row(self, number: int) -> tuple[ui.element, ui.label]:
        with box("frame", "button").on("click", lambda: self._open(self._frames[number])) as row:
            text(f"{number + 1} · {self._frames[number].camera}", "grow clipped")
            return row, text()

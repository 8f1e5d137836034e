"""Counting the photos and videos that a user drops in."""

from dataclasses import dataclass

from nicegui import run, ui

from mmdgcl.errors import InputError
from mmdgcl.serve.page import parts
from mmdgcl.serve.page.charts import plot_video
from mmdgcl.serve.page.parts import box, button, in_words, text
from mmdgcl.serve.pictures import data_url, reduction, render
from mmdgcl.serve.uploads import Counted, count_upload, uploads_as_csv
from mmdgcl.serve.venue import Venue

_EVERY = {"0.2s": "0.2 seconds", "1s": "1 second", "10s": "10 seconds", "1m": "1 minute"}


@dataclass
class _Shown:
    counted: Counted
    card: ui.element
    picture: ui.interactive_image | None = None
    jpegs: tuple[bytes, ...] = ()  # with people hidden, and with them shown


class CountView:
    """A place to drop files, and a card for each. They are forgotten when the page closes."""

    def __init__(self, venue: Venue) -> None:
        self._venue = venue
        self._shown: list[_Shown] = []
        with parts.heading("Count", "Photos and videos are counted in memory, and never stored."):
            zoned = {view.name: view.name for view in venue.monitor.zoning.views.values()}
            self._camera = parts.picker("Zones of", {"": "No camera"} | zoned, "")
            self._camera.visible = bool(zoned)
            self._every = parts.picker("In videos, count every", _EVERY, "1s")
            self._people = parts.people_switch(venue, self._draw)
            self._csv = button("Download CSV", "download", self._download)
            self._csv.disable()
        parts.drop_area(venue, "Drop photos or a video here", self._count)
        self._cards = box("grid")

    async def _count(self, name: str, data: bytes) -> None:
        camera, share = self._camera.value or None, [0.0]
        counter = self._venue.counter_for(camera)
        with self._cards, box("card camera") as card:
            with box("bar"):
                text(name, "subtitle grow")
            with box("picture blank") as waiting:
                ui.spinner(size="36px", color="white")
                doing = text("Counting")
                ui.timer(0.5, lambda: doing.set_text(f"Counting {share[0]:.0%}"), immediate=False)
        card.move(target_index=0)

        def progress(done: float) -> None:
            if card.is_deleted:
                raise InputError("the page was closed")
            share[0] = done

        def work() -> _Shown:
            counted = count_upload(counter, name, data, self._every.value, camera, progress)
            shown, kinds = _Shown(counted, card), {False, not self._venue.settings.hide_people}
            if busiest := counted.busiest:
                shown.jpegs = tuple(render(*busiest, people) for people in sorted(kinds))
            return shown

        try:
            shown = await run.io_bound(work)
        except Exception:
            card.delete()
            raise
        if shown is None or card.is_deleted:
            return
        waiting.delete()
        with card:
            self._fill(shown)
        self._shown.append(shown)
        if len(self._shown) > parts.MAX_FILES:
            self._shown.pop(0).card.delete()
        self._csv.enabled = any(each.counted.records for each in self._shown)
        self._draw()

    def _fill(self, shown: _Shown) -> None:
        counted = shown.counted
        if not counted.busiest:
            with box("picture blank failed"):
                ui.icon("broken_image")
                text((counted.problem or "").removeprefix(f"{counted.name}: "))
            return
        (image, result), counted.busiest = counted.busiest, None
        step, record = reduction(image.shape), result.record()
        drawn = parts.svg_view(result.view, image[::step, ::step].shape)
        shown.picture = ui.interactive_image(content=drawn).classes("picture")
        with box("body"):
            with box("figure"):
                count, bounds = in_words(record)
                text(count, "big")
                text(f"people {bounds and '· 90% range'} {bounds}", "muted grow")
            if counted.is_video:
                frames = len(counted.records)
                text(f"The busiest of {frames} frames, at {result.time:.1f} s", "muted small")
                plot_video(counted.records)
            for zone, found in record.get("zones", {}).items():
                with box("bar item"):
                    text(zone, "strong clipped")
                    text(in_words(found)[1], "muted small grow")
                    text(in_words(found)[0], "strong")
            if result.status != "ok":
                text(f"The picture is {result.status}, so do not rely on this.", "small warn-text")
            if counted.problem:
                text(counted.problem, "small warn-text")

    def _draw(self) -> None:
        for each in self._shown:
            if each.picture:
                each.picture.source = data_url(each.jpegs[-1 if self._people.value else 0])

    def _download(self) -> None:
        counted = [each.counted for each in self._shown if each.counted.records]
        ui.download.content(uploads_as_csv(counted), "counts.csv", "text/csv")

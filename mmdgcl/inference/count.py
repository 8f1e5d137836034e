"""Counting people in photos, videos, arrays and live cameras."""

import os
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from mmdgcl.errors import InputError
from mmdgcl.functional.polygons import outside
from mmdgcl.inference.base import MediaInferencer
from mmdgcl.inference.counting_engine import CountingEngine, CountMap
from mmdgcl.io.atomic import atomic_path
from mmdgcl.io.media.addresses import Camera, find_cameras
from mmdgcl.io.media.frame_status import BLANK, OK, FrameWatch
from mmdgcl.io.media.images import write_image
from mmdgcl.io.media.outputs import OutputFolder
from mmdgcl.io.media.sources import Frame, Source
from mmdgcl.io.zones import View, Zones
from mmdgcl.structures import ZoneCount, ZoneMasks

if TYPE_CHECKING:
    from mmdgcl.io.media.live import LiveFrame


@dataclass(eq=False)
class CountResult:
    """The people in one photo or frame. The maps are made when they are first asked for."""

    count: float
    path: str | None  # None for an array
    frame: int | None  # in a video, from 0
    time: float | None  # in a video, in seconds
    _map: CountMap = field(repr=False)
    status: str = OK  # or "blank" or "frozen"
    _masks: ZoneMasks | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self._masks and self._masks.view.excluded:
            self.count = float(self.density.sum(dtype=np.float64))

    @property
    def view(self) -> View | None:
        """The zones and excluded areas, in this picture's pixels."""
        return self._masks.view if self._masks else None

    @cached_property
    def zones(self) -> dict[str, ZoneCount]:
        return self._masks.counts(self.density) if self._masks else {}

    @cached_property
    def density(self) -> np.ndarray:
        """People per pixel, as float32 of the upright image's size. It sums to `count`."""
        density = self._map.density()
        if self._masks:
            density[self._masks.excluded] = 0
        return density

    @cached_property
    def points(self) -> np.ndarray:
        """Head positions, as (N, 2) xy in pixels of the upright image."""
        points = self._map.points()
        return outside(points, self._masks.excluded) if self._masks else points


@dataclass(eq=False)
class CameraResult:
    """One look at a live camera."""

    camera: Camera
    clock: datetime
    status: str  # "ok", "frozen", "blank", "undecodable", "offline" or "wrong-shape"
    counted: CountResult | None = None  # only if the status is "ok" or "frozen"
    image: np.ndarray | None = field(default=None, repr=False)
    problem: str | None = None
    lasting: bool = False  # the problem is a wrong setting, which waiting will not mend


class CountInferencer(MediaInferencer[CountResult]):
    """Counts people: `CountInferencer()("photo.jpg")[0].count`.

    Args:
        weights: A checkpoint of ours or of the MPCount authors; by default the bundled counter.
        precision: "auto" is "bf16" where the hardware has it, else "fp32"; or "int8" on a CPU.
        size_range: The (min, max) to which an image's short side is brought, or "full" for no
            resizing; by default the range that the model stores.
        zones: A zones file, a LabelMe file, or a folder of LabelMe files named after the cameras.
    """

    def __init__(
        self,
        weights: str | os.PathLike[str] | None = None,
        precision: str = "auto",
        device: str | None = None,
        size_range: tuple[int, int] | Literal["full"] | None = None,
        zones: str | os.PathLike[str] | Zones | None = None,
    ) -> None:
        self.zones = zones if zones is None or isinstance(zones, Zones) else Zones(zones)
        self._masks: dict[View, ZoneMasks] = {}
        self._watched: tuple[Source, FrameWatch] | None = None
        self.engine = CountingEngine(weights, precision, device, size_range)
        super().__init__(self.engine.device)

    def _run(self, frames: Sequence[Frame]) -> list[CountMap]:
        return self.engine.count_all([frame.image for frame in frames])

    def predict(self, frame: Frame) -> CountResult:
        source = frame.source
        masks = self._fitted(self.zones.find(*source.cameras), frame.image) if self.zones else None
        if self._watched is None or self._watched[0] is not source:
            self._watched = source, FrameWatch()
        status = self._watched[1](frame.image, frame.time)
        found = self._output(frame)
        return CountResult(found.count, source.path, frame.index, frame.time, found, status, masks)

    def watch(
        self,
        cameras: str | Sequence[str] | Sequence[Camera],
        every: float = 1.0,
        duration: float | None = None,
    ) -> Generator[CameraResult, None, None]:
        """Count each camera's newest frame every `every` seconds, for `duration` or for ever.

        Args:
            cameras: Each is `[NAME=]ADDRESS` or `[NAME=]webcam:N`.
        """
        from mmdgcl.io.media.live import read_cameras  # Counting photos need not load FFmpeg.

        found = find_cameras([cameras] if isinstance(cameras, str) else cameras)
        views = self.zones.of_cameras(found) if self.zones else {}
        with closing(read_cameras(found, every, duration)) as frames:
            for frame in frames:
                yield self._look(frame, views.get(frame.camera))

    def _look(self, frame: "LiveFrame", view: View | None) -> CameraResult:
        result = CameraResult(
            frame.camera, frame.clock, frame.status, None, frame.image, frame.problem, frame.lasting
        )
        if frame.image is None or frame.status == BLANK:
            return result
        try:
            masks = self._fitted(view, frame.image) if view else None
            found = self.engine(frame.image)
        except InputError as error:
            return replace(result, status="wrong-shape", problem=str(error), lasting=True)
        path = frame.camera.shown
        result.counted = CountResult(found.count, path, None, None, found, frame.status, masks)
        return result

    def _fitted(self, view: View, image: np.ndarray) -> ZoneMasks:
        size_hw = (image.shape[0], image.shape[1])
        if view not in self._masks or self._masks[view].view.size_hw != size_hw:
            self._masks[view] = ZoneMasks(view, size_hw)
        return self._masks[view]


def count_and_save(
    inferencer: CountInferencer,
    source: Source,
    frames: Iterable[Frame],
    outputs: OutputFolder,
    wanted: Collection[str],
) -> Iterator[tuple[Frame, CountResult]]:
    """Count one file's frames, and save the `wanted` of overlay, density, points and plot."""
    times, counts = [], []
    with ExitStack() as stack:
        if "overlay" in wanted:
            add_overlay = stack.enter_context(outputs.overlays(source))
        if "points" in wanted:
            partial = stack.enter_context(atomic_path(outputs.path(source, "points.csv")))
            table = stack.enter_context(partial.open("w", encoding="utf-8"))
            table.write("frame,time,x,y\n" if source.is_video else "x,y\n")
        for frame in frames:
            result = inferencer.predict(frame)
            if "overlay" in wanted:
                add_overlay(frame, _overlay(frame.image, result, "points" in wanted))
            if "points" in wanted:
                when = f"{frame.index},{frame.time:.3f}," if source.is_video else ""
                table.writelines(f"{when}{x:.1f},{y:.1f}\n" for x, y in result.points)
            if "density" in wanted:
                tail = f"{frame.index:06d}.density.npy" if source.is_video else "density.npy"
                with atomic_path(outputs.path(source, tail)) as path:
                    np.save(path, result.density)
            if "plot" in wanted and frame.time is not None:
                times.append(frame.time)
                counts.append(result.count)
            yield frame, result
    if times:
        from mmdgcl.visualization.timeline import plot_counts

        plot_counts(times, counts, source.name.name, outputs.path(source, "plot.png"))


def save_newest(look: CameraResult, folder: Path, wanted: Collection[str]) -> None:
    """Replace a camera's `wanted` of overlay, density and points, so that they fill no disk."""
    result, image = look.counted, look.image
    for kind in wanted:
        suffix = {"overlay": "jpg", "density": "npy", "points": "csv"}[kind]
        path = folder / f"{look.camera.name}.live.{kind}.{suffix}"
        if result is None or image is None:
            path.unlink(missing_ok=True)  # An old picture would pass for the present.
        elif kind == "overlay":
            write_image(path, _overlay(image, result, "points" in wanted))
        else:
            with atomic_path(path) as partial:
                if kind == "density":
                    np.save(partial, result.density)
                else:
                    np.savetxt(partial, result.points, "%.1f", ",", header="x,y", comments="")


def _overlay(image: np.ndarray, result: CountResult, with_points: bool) -> np.ndarray:
    from mmdgcl.visualization.caption import draw_caption
    from mmdgcl.visualization.density import draw_density, draw_points
    from mmdgcl.visualization.zones import draw_zones

    picture = draw_density(image, result.density)
    if result.view:
        counts = {name: zone.count for name, zone in result.zones.items()}
        picture = draw_zones(picture, result.view, counts)
    if with_points:
        picture = draw_points(picture, result.points)
    status = "" if result.status == OK else f" ({result.status})"
    return draw_caption(picture, f"Count: {result.count:.1f}{status}")

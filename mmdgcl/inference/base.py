"""What the inferencers share: every kind of input, live cameras, zones and frame status.

An inferencer keeps nothing about its inputs. What must be remembered of a source, such as whether
its picture has frozen, is a `SourceState` that belongs to the stream which reads it.
"""

import copy
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
import torch

from mmdgcl.errors import InputError
from mmdgcl.inference.results import CameraResult, R, Record
from mmdgcl.io.media.addresses import Camera, find_cameras
from mmdgcl.io.media.frame_status import NO_SCENE, FrameWatch
from mmdgcl.io.media.sources import Frame, Source, iter_sources, one_ahead, read_frames
from mmdgcl.io.media.video import DamagedVideoError, Sampling
from mmdgcl.io.records import Format
from mmdgcl.io.zones import View, Zones
from mmdgcl.structures import ZoneMasks

if TYPE_CHECKING:
    from mmdgcl.io.media.live import LiveFrame

ZonesArgument = str | os.PathLike[str] | Zones | None
Inferencer = TypeVar("Inferencer", bound="MediaInferencer")

GPU_BATCH = 8
# A model takes nothing over from one span of so many seconds into the next.
SPAN_SECONDS = 10
# A batch ends early once it has so many pixels.
_BATCH_PIXELS = 20_000_000


@dataclass(eq=False)
class SourceState:
    """What a stream remembers of one file or camera."""

    view: View | None
    masks: ZoneMasks | None = None
    watch: FrameWatch = field(default_factory=FrameWatch)
    clock: float = 0.0  # the seconds of the current frame, on a clock that never goes back
    moving: bool = True  # whether it is a video or a camera
    own: Any = None  # for the inferencer's own use


@dataclass(frozen=True)
class Failure:
    """An input that gave no result, or not all of its results."""

    name: str
    reason: str  # a few words that can follow a number; none if only an output failed
    error: InputError | OSError
    source: Any = None


class MediaInferencer(ABC, Generic[R]):
    """The base of the inferencers. One may serve several threads, and can be pickled.

    Args:
        device: Such as "cpu" or "cuda:0"; by default a GPU if there is one.
        zones: A zones file, a LabelMe file, or a folder of LabelMe files named after the cameras.

    Attributes:
        zones: The zones of each camera, or None.
        batch_size: How many frames of one size share a pass through the model.
    """

    def __init__(self, device: torch.device, zones: ZonesArgument = None) -> None:
        self.zones = zones if zones is None or isinstance(zones, Zones) else Zones(zones)
        # A CPU is no quicker on a batch.
        self.batch_size = 1 if device.type == "cpu" else GPU_BATCH
        self.__setstate__({})

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in ("_turn", "_masks")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Threads take turns at the model: one pass uses every core, and more would add memory.
        self._turn = threading.Lock()
        self._masks: dict[View, ZoneMasks] = {}
        vars(self).update(state)

    def with_zones(self: Inferencer, zones: Zones | None) -> Inferencer:
        """Return an inferencer with other zones, which takes turns with this one at its model."""
        twin = copy.copy(self)
        twin.zones, twin._turn = zones, self._turn
        return twin

    @abstractmethod
    def _run(self, images: Sequence[np.ndarray]) -> Sequence[Any]:
        """Return the model's output for each of some RGB images of one size."""

    @abstractmethod
    def _result(self, output: Any, state: SourceState, **about: Any) -> R:
        """Return the result for one output; `about` are the fields of `Result`."""

    @abstractmethod
    def empty_record(self, view: View | None) -> Record:
        """Return the record of a camera that gave no result."""

    @abstractmethod
    def columns(self, format: Format) -> dict[str, str]:
        """Return the columns of `rows`, as `RecordWriter` takes them."""

    @abstractmethod
    def rows(self, record: Record, format: Format) -> list[Record]:
        """Return the rows that a command prints for one record."""

    def __call__(self, inputs: Any, every: int | str = 1, *, camera: str | None = None) -> list[R]:
        """Run the model on photos, arrays and videos.

        Args:
            inputs: As for `stream`.
            every: As for `stream`.
            camera: As for `stream`.

        Returns:
            One result for each photo, array and frame, in order.

        Raises:
            InputError: An input is missing or damaged, or does not fit its zones.
        """
        return list(self.stream(inputs, every, camera=camera))

    def stream(
        self,
        inputs: Any,
        every: int | str = 1,
        on_error: Callable[[Any], None] | None = None,
        *,
        camera: str | None = None,
    ) -> Generator[R, None, None]:
        """Yield the results one by one, in bounded memory.

        Args:
            inputs: The path of a photo, video or folder, a glob, an RGB array, a PIL image, the
                bytes of a photo or video, a file open in binary mode, or an iterable of those.
                A generator is read only as results are taken.
            every: Of a video, take every nth frame (10), or one every so often ("2s").
            on_error: Is given each bad input's error, and the other inputs go on.
            camera: The camera whose zones apply. By default it is told from each input's path.

        Yields:
            One result for each photo, array and frame, in order.

        Raises:
            InputError: An input is bad, and there is no `on_error`.
        """
        Sampling.parse(every)
        with closing(self.results(iter_sources(inputs), every, camera)) as items:
            for item in items:
                if not isinstance(item, Failure):
                    yield item[1]
                elif on_error is None:
                    raise item.error
                else:
                    on_error(item.error)

    def results(
        self, sources: Iterable[Source], every: int | str = 1, camera: str | None = None
    ) -> Generator[tuple[Frame, R] | Failure, None, None]:
        """Yield each frame with its result, and each failure. Use it to draw the results.

        Args:
            sources: From `mmdgcl.io.media.sources.find_sources`.
            every: As for `stream`.
            camera: As for `stream`.
        """
        source, state = None, None
        # A generator's items are not held back for a batch: it may be live, or reuse its buffer.
        batches = self._batched if self.batch_size > 1 and isinstance(sources, list) else _singly
        with closing(self._frames(sources, every)) as frames, closing(batches(frames)) as items:
            for item, output in items:
                if isinstance(item, InputError):
                    partly = isinstance(item, DamagedVideoError)
                    name = str(item).partition(": ")[0]
                    yield Failure(
                        name, "damaged in part" if partly else "unreadable", item, item.source
                    )
                    continue
                if item.source is source and state is None:
                    continue  # What was wrong with one frame is wrong with the rest.
                try:
                    if item.source is not source or state is None:
                        source = item.source
                        state = SourceState(self._view(source, camera), moving=source.is_video)
                    state.clock = item.time or 0.0
                    about = {"path": item.source.path, "frame": item.index, "time": item.time}
                    # A span cannot tell since when its picture has stood still.
                    status = state.watch(item.image, None if source.span else item.time)
                    result = self._predict(item.image, state, output, status=status, **about)
                except InputError as error:
                    state = None
                    yield Failure(str(source), "unusable", InputError(f"{source}: {error}"), source)
                else:
                    yield item, result

    def watch(
        self,
        cameras: str | Sequence[str] | Sequence[Camera],
        every: float = 1.0,
        duration: float | None = None,
    ) -> Generator[CameraResult[R], None, None]:
        """Run the model on live cameras in turn, always on the newest frame.

        Args:
            cameras: Each is `[NAME=]ADDRESS` or `[NAME=]webcam:N`.
            every: Seconds between two observations of one camera.
            duration: Seconds after which to stop; by default never.

        Yields:
            A `CameraResult` for each observation, also while a camera is offline.

        Raises:
            InputError: An address is malformed, or the zones do not name a camera.
        """
        from mmdgcl.io.media.live import read_cameras  # Photos need not load FFmpeg.

        found = find_cameras([cameras] if isinstance(cameras, str) else cameras)
        views = self.zones.of_cameras(found) if self.zones else {}
        states = {camera: SourceState(views.get(camera)) for camera in found}
        with closing(read_cameras(found, every, duration)) as frames:
            for frame in frames:
                yield self._observe(frame, states[frame.camera])

    def _view(self, source: Source, camera: str | None) -> View | None:
        names, named = [camera] if camera else source.cameras, bool(camera or source.camera)
        return self.zones.find(*names, named=named) if self.zones else None

    def _observe(self, frame: "LiveFrame", state: SourceState) -> CameraResult[R]:
        trouble = frame.problem, frame.lasting, self.empty_record(state.view)
        seen = CameraResult[R](frame.camera, frame.clock, frame.status, None, frame.image, *trouble)
        if frame.image is None or frame.status in NO_SCENE:
            return seen
        state.clock = max(state.clock, frame.clock.timestamp())
        about = {"path": frame.camera.shown, "frame": None, "time": None, "status": frame.status}
        try:
            result = self._predict(frame.image, state, None, **about)
        except InputError as error:
            return replace(seen, status="wrong-shape", problem=str(error), lasting=True)
        return replace(seen, counted=result, status=result.status)

    def _predict(self, image: np.ndarray, state: SourceState, output: Any, **about: Any) -> R:
        size_hw = (image.shape[0], image.shape[1])
        if state.view:
            masks = state.masks or self._masks.get(state.view)
            if masks is None or masks.view.size_hw != size_hw:
                masks = self._masks[state.view] = ZoneMasks(state.view, size_hw)
            state.masks = masks
        if output is None:
            with self._turn:
                output = self._run_next(image, state)
        return self._result(output, state, size_hw=size_hw, masks=state.masks, **about)

    def _run_next(self, image: np.ndarray, state: SourceState) -> Any:
        """Return the model's output for a source's next frame."""
        return self._run([image])[0]

    def _frames(
        self, sources: Iterable[Source], every: int | str
    ) -> Generator[Frame | InputError, None, None]:
        return read_frames(sources, every)

    def _batched(
        self, items: Iterator[Frame | InputError]
    ) -> Generator[tuple[Frame | InputError, Any], None, None]:
        with closing(one_ahead(iter(lambda: self._take_batch(items), []))) as batches:
            for batch in batches:
                outputs: dict[Any, Any] = {}
                good = (item for item in batch if isinstance(item, Frame))
                for _, group in groupby(good, lambda frame: frame.image.shape):
                    frames = list(group)
                    # Each then goes alone, which shows the one that is at fault.
                    with suppress(InputError, torch.cuda.OutOfMemoryError), self._turn:
                        found = self._run([frame.image for frame in frames])
                        outputs.update(zip(frames, found, strict=True))
                yield from ((item, outputs.get(item)) for item in batch)

    def _take_batch(self, items: Iterator[Frame | InputError]) -> list[Frame | InputError]:
        batch, pixels = [], 0
        for item in items:
            batch.append(item)
            pixels += item.image[..., 0].size if isinstance(item, Frame) else 0
            if len(batch) == self.batch_size or pixels >= _BATCH_PIXELS:
                break
        return batch


def _singly(
    items: Iterator[Frame | InputError],
) -> Generator[tuple[Frame | InputError, Any], None, None]:
    return ((item, None) for item in items)

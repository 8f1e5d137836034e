"""What the inferencers share: every kind of input, as a list or as a stream."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from itertools import groupby
from typing import Any, Generic, TypeVar

import torch

from mmdgcl.errors import InputError
from mmdgcl.io.media.ahead import one_ahead
from mmdgcl.io.media.sources import Frame, Source, find_sources, read_frames
from mmdgcl.io.media.video import Sampling

Result = TypeVar("Result")

GPU_BATCH = 8
# A batch ends early once it has so many pixels.
_BATCH_PIXELS = 20_000_000


class MediaInferencer(ABC, Generic[Result]):
    """Inputs are paths of photos, videos or folders, globs, RGB arrays, PIL images, or lists."""

    def __init__(self, device: torch.device) -> None:
        # A CPU is no quicker on a batch.
        self.batch_size = 1 if device.type == "cpu" else GPU_BATCH
        self._ready: dict[Frame, Any] = {}

    @abstractmethod
    def predict(self, frame: Frame) -> Result:
        """The result for one decoded photo or frame, from its `_output`."""

    @abstractmethod
    def _run(self, frames: Sequence[Frame]) -> Sequence[Any]:
        """The model's output for each of some frames of one size."""

    def _output(self, frame: Frame) -> Any:
        return self._ready.pop(frame) if frame in self._ready else self._run([frame])[0]

    def frames(
        self, sources: Sequence[Source], every: int | str = 1
    ) -> Generator[Frame | InputError, None, None]:
        """As `read_frames`, but the model has already run on the frames that can share a batch."""
        with closing(read_frames(sources, every)) as items:
            if self.batch_size == 1:
                yield from items
                return
            with closing(one_ahead(iter(lambda: self._take_batch(items), []))) as batches:
                for batch in batches:
                    self._run_together(batch)
                    yield from batch

    def _run_together(self, batch: Sequence[Frame | InputError]) -> None:
        self._ready = {}
        good = (item for item in batch if isinstance(item, Frame))
        for _, group in groupby(good, lambda frame: frame.image.shape):
            frames = list(group)
            # `predict` then takes each alone, and says which is at fault.
            with suppress(InputError, torch.cuda.OutOfMemoryError):
                self._ready.update(zip(frames, self._run(frames), strict=True))

    def _take_batch(self, items: Iterator[Frame | InputError]) -> list[Frame | InputError]:
        batch, pixels = [], 0
        for item in items:
            batch.append(item)
            pixels += item.image[..., 0].size if isinstance(item, Frame) else 0
            if len(batch) == self.batch_size or pixels >= _BATCH_PIXELS:
                break
        return batch

    def __call__(self, inputs: Any, every: int | str = 1) -> list[Result]:
        """One result for each photo, array and frame, in order. A bad file raises `InputError`."""
        return list(self.stream(inputs, every))

    def stream(
        self,
        inputs: Any,
        every: int | str = 1,
        on_error: Callable[[InputError], None] | None = None,
    ) -> Iterator[Result]:
        """Yield the results one by one, in bounded memory.

        Args:
            every: Of a video, take every nth frame (10), or one every n seconds ("2s").
            on_error: Is given each bad file's error, and the others go on. Without it, it raises.
        """
        Sampling.parse(every)
        with closing(self.frames(find_sources(inputs), every)) as frames:
            for item in frames:
                if isinstance(item, Frame):
                    try:
                        result = self.predict(item)
                    except InputError as error:
                        item = InputError(f"{item.source}: {error}")
                    else:
                        yield result
                        continue
                if on_error is None:
                    raise item
                on_error(item)

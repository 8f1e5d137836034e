"""Photos and arrays, taken as the frames of a video."""

import os
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from mmdgcl.errors import InputError
from mmdgcl.io.media.sources import Frame, Source
from mmdgcl.io.media.video import Sampling


@dataclass(frozen=True, eq=False)
class _Sequence(Source):
    first: Any = None  # the source of its first frame

    is_video = True

    @property
    def origin(self) -> str:  # type: ignore[override]
        return self.first.origin

    @property
    def cameras(self) -> list[str]:
        return self.first.cameras


def as_sequences(
    items: Generator[Frame | InputError, None, None], fps: float | None, every: int | str = 1
) -> Generator[Frame | InputError, None, None]:
    """Join the photos of each folder, and consecutive arrays, into one source with times.

    Args:
        items: From `read_frames`. Videos pass through unchanged.
        fps: The frame rate. Without one, each folder of photos is an error.
        every: Take every nth frame (10), or one every so often ("2s").

    Yields:
        Frames and errors. An unreadable photo leaves a gap, and its error follows the sequence.
    """
    sampling, sequence, index, taken = Sampling.parse(every), None, 0, None
    errors: list[InputError] = []
    with closing(items):
        for item in items:
            if isinstance(item, InputError) and sequence:
                errors.append(item)
                index += 1
                continue
            if isinstance(item, InputError) or item.source.is_video:
                yield from (*errors, item)
                sequence, errors = None, []
                continue
            folder = item.source.path and (os.path.dirname(item.source.path) or os.curdir)
            if sequence is None or sequence.path != folder:
                yield from errors
                sequence, index, taken, errors = _start(item.source, folder), 0, None, []
                if fps is None:
                    yield InputError(
                        f"{item.source}: is a photo; give a video, or its frames with --fps"
                    )
            if fps is not None and (slot := sampling.slot(index, index / fps)) != taken:
                taken = slot
                yield Frame(sequence, item.image, index, index / fps)
            index += 1
    yield from errors


def _start(first: Source, folder: str | None) -> _Sequence:
    name = first.name.parent
    if not name.name:
        name = PurePath((folder and os.path.basename(os.path.abspath(folder))) or "frames")
    return _Sequence(folder, name, camera=first.camera, first=first)

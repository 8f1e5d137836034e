"""Counting an uploaded photo or video. It stays in memory, and its name is only ever text."""

import re
import threading
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mmdgcl.errors import InputError
from mmdgcl.inference.base import Failure
from mmdgcl.inference.results import Record
from mmdgcl.io.history.summary import as_csv
from mmdgcl.io.media.images import image_size
from mmdgcl.io.media.sources import Frame, find_sources
from mmdgcl.io.media.video import Sampling

MAX_PIXELS = 110_000_000
MAX_FRAMES = 1800
# One decodes while another has the model. More would only add memory.
_WORKING = threading.BoundedSemaphore(2)


@dataclass
class Counted:
    """What one upload gave.

    Attributes:
        name: The file's name, as the browser gave it.
        records: One for a photo, or one for each frame that was taken of a video.
        rows: The same as rows of CSV, under `columns`.
        problem: Why there are no records, or why some are missing.
        busiest: The frame with the highest count, and its result.
    """

    name: str
    records: list[Record] = field(default_factory=list)
    rows: list[Record] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)
    problem: str | None = None
    busiest: tuple[np.ndarray, Any] | None = None

    @property
    def is_video(self) -> bool:
        """Whether its records are of frames."""
        return bool(self.records) and "frame" in self.records[0]


def upload_results(
    counter: Any, name: str, data: bytes, every: str = "1s", camera: str | None = None
) -> Generator[tuple[Frame, Any], None, None]:
    """Yield each frame of an upload with its result.

    Raises:
        InputError: It cannot be read, or is over a limit. Frames may have come before.
    """
    Sampling.parse(every)
    (source,) = find_sources(data)
    try:
        if source.file and not source.is_video:
            _check_size(image_size(source.file))  # type: ignore[arg-type]
        with closing(counter.results([source], every, camera)) as items:
            for taken in range(MAX_FRAMES + 1):
                with _WORKING:
                    item = next(items, None)
                if item is None:
                    return
                if isinstance(item, Failure):
                    raise item.error
                _check_size(item[0].image.shape[:2])
                # Where the length is known, a video that will be too long is refused early.
                if taken > MAX_FRAMES * item[0].progress + 2 and item[0].progress:
                    break
                yield item
        raise InputError(
            f"has more than {MAX_FRAMES} frames at one every {every}; take fewer, such as one "
            "every 10s, or use `mmdgcl count`"
        )
    except InputError as error:
        raise InputError(f"{name}: {re.sub('^bytes-0: ', '', str(error))}") from None


def count_upload(
    counter: Any,
    name: str,
    data: bytes,
    every: str = "1s",
    camera: str | None = None,
    progress: Callable[[float], None] = lambda share: None,
    **options: Any,
) -> Counted:
    """Count a photo, or a frame `every` so often of a video, with `camera`'s zones.

    `progress` is given the share that is done; an exception that it raises stops the work.
    `counter` may be a detector too, and `options` go to each result's `record`.
    """
    counted = Counted(name)
    try:
        with closing(upload_results(counter, name, data, every, camera)) as results:
            for frame, result in results:
                counted.records.append(record := result.record(**options) | {"path": name})
                counted.rows += counter.rows(record, "csv")
                if not counted.busiest or result.count > counted.busiest[1].count:
                    counted.busiest = frame.image, result
                progress(frame.progress)
    except InputError as error:
        counted.problem = str(error)
    counted.columns = counter.columns("csv")
    return counted


def uploads_as_csv(uploads: list[Counted]) -> str:
    """Return the rows that `mmdgcl count --csv` would print for these files."""
    first = ["path", "frame", "time"] if any(each.is_video for each in uploads) else ["path"]
    columns = dict.fromkeys(first, "") | max((each.columns for each in uploads), key=len)
    return as_csv((row for each in uploads for row in each.rows), columns)


def _check_size(size_hw: tuple[int, ...]) -> None:
    if size_hw[0] * size_hw[1] > MAX_PIXELS:
        raise InputError(f"has more than {MAX_PIXELS // 10**6} megapixels; shrink it")

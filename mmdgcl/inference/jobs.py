"""Running an inferencer over many files, or over live cameras, and saving what was asked for.

The kinds of output are "overlay", "density" and "plot", and the text files of `TEXTS`.
"""

from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from mmdgcl.errors import InputError
from mmdgcl.inference.base import Failure, MediaInferencer
from mmdgcl.inference.results import CameraResult, Record
from mmdgcl.io.atomic import atomic_path, fit_name
from mmdgcl.io.media.images import write_image
from mmdgcl.io.media.outputs import OutputFolder
from mmdgcl.io.media.sources import Frame, Source

TEXTS = {"points": "points.csv", "mot": "mot.txt", "visits": "visits.csv"}
# Of a camera, only the newest of these is kept, so that they fill no disk.
_NEWEST = {"overlay": "overlay.jpg", "density": "density.npy", "points": "points.csv"}
# A frame with its result, or a failure.
Item = tuple[Frame, Any] | Failure


@dataclass
class Recorded:
    """Stands for a result that was made elsewhere or earlier, of which the record is left."""

    kept: Record
    view = None

    @classmethod
    def item(
        cls, source: Source, record: Record, time: float | None = None, progress: float = 1.0
    ) -> Item:
        """Return the item of a record. Its frame has no pixels."""
        return Frame(source, np.empty((0, 0, 3), np.uint8), None, time, progress), cls(record)

    def record(self, **_: Any) -> Record:
        """Return the record."""
        return self.kept


def source_of(item: Item) -> Source:
    """Return the input that an item is from."""
    return item.source if isinstance(item, Failure) else item[0].source


@dataclass
class Job:
    """What is done with each file, by this process or by a cluster's workers.

    Attributes:
        every: Which frames of a video are taken, as for `stream`.
        wanted: The kinds of output to save in `outputs`.
        options: For each result's `record`.
    """

    inferencer: MediaInferencer
    every: int | str
    outputs: OutputFolder
    wanted: Collection[str]
    options: dict[str, Any]

    def record(self, result: Any) -> Record:
        """Return a result's record."""
        return result.record(**self.options)

    def run(self, sources: Sequence[Source]) -> Generator[Item, None, None]:
        """Yield what `inferencer.results` does, and save each source's outputs.

        An output that cannot be written is yielded as a failure; the results go on. Closing the
        generator keeps what has been written of a video's outputs.
        """
        with closing(self.inferencer.results(sources, self.every)) as items:
            item = next(items, None)
            while item is not None:
                if isinstance(item, Failure):
                    yield item
                    item = next(items, None)
                    continue
                source = item[0].source
                try:
                    with _saving(source, self.outputs, self.wanted) as save:
                        while isinstance(item, tuple) and item[0].source is source:
                            save(*item)
                            yield item
                            item = next(items, None)
                except (OSError, InputError) as error:
                    if isinstance(error.__context__, GeneratorExit | KeyboardInterrupt):
                        raise
                    yield Failure(str(source), "", error, source)
                while isinstance(item, tuple) and item[0].source is source:
                    yield item
                    item = next(items, None)


@contextmanager
def _saving(
    source: Source, outputs: OutputFolder, wanted: Collection[str]
) -> Iterator[Callable[[Frame, Any], None]]:
    times: list[float] = []
    counts: list[float] = []
    texts: dict[str, TextIO] = {}

    def save(frame: Frame, result: Any) -> None:
        if "overlay" in wanted:
            add_overlay(frame, result.draw(frame.image, wanted))
        for kind, file in texts.items():
            file.writelines(result.text(kind, header=kind not in started))
            started.add(kind)
        if "density" in wanted:
            number = f"{frame.index:06d}." if source.is_video else ""
            with outputs.writing(source, f"{number}density.npy") as path:
                np.save(path, result.density)
        if "plot" in wanted and frame.time is not None:
            times.append(frame.time)
            counts.append(result.count)

    def plot() -> None:
        if times:
            from mmdgcl.visualization.timeline import plot_counts

            with outputs.writing(source, "plot.png") as path:
                plot_counts(times, counts, source.name.name, path)

    started: set[str] = set()
    with ExitStack() as stack:
        stack.callback(plot)
        if "overlay" in wanted:
            add_overlay = stack.enter_context(outputs.overlays(source))
        for kind in TEXTS.keys() & set(wanted):
            path = stack.enter_context(outputs.writing(source, TEXTS[kind], source.is_video))
            texts[kind] = stack.enter_context(path.open("w", encoding="utf-8", newline=""))
        yield save


class LiveFiles:
    """Keeps the `wanted` outputs of live cameras in a folder. A failed write stops nothing.

    An overlay is a picture of people, so only its owner may read it, and `close` removes it.

    Attributes:
        failed: Whether any write has failed.
    """

    def __init__(self, folder: Path, wanted: Collection[str]) -> None:
        self.failed = False
        self._folder, self._wanted = folder, wanted
        self._failing: set[tuple[str, str]] = set()
        self._overlays: set[Path] = set()
        self._logs: dict[tuple[str, str], Path] = {}

    def save(self, seen: CameraResult) -> OSError | None:
        """Save one observation. Return the error of a write that worked the time before."""
        news = None
        for kind in self._wanted:
            key = seen.camera.name, kind
            try:
                (self._replace if kind in _NEWEST else self._append)(seen, kind)
            except OSError as error:
                news = news if key in self._failing else error
                self._failing.add(key)
                self.failed = True
            else:
                self._failing.discard(key)
        return news

    def close(self) -> None:
        """Remove the overlays."""
        for path in self._overlays:
            with suppress(OSError):
                path.unlink()

    def _replace(self, seen: CameraResult, kind: str) -> None:
        result, image = seen.counted, seen.image
        path = self._folder / fit_name(f"{seen.camera.name}.live.{_NEWEST[kind]}")
        try:
            if result is None or image is None:
                path.unlink(missing_ok=True)  # An old picture would pass for the present.
            elif kind == "overlay":
                self._overlays.add(path)
                write_image(path, result.draw(image, self._wanted), private=True)
            else:
                with atomic_path(path) as partial:
                    if kind == "density":
                        np.save(partial, result.density)
                    else:
                        partial.write_text("".join(result.text(kind, header=True)), "utf-8")
        except OSError:
            with suppress(OSError):
                path.unlink()
            raise

    def _append(self, seen: CameraResult, kind: str) -> None:
        if seen.counted is not None:
            name = fit_name(f"{seen.camera.name}.{seen.clock:%Y%m%d-%H%M%S}.{TEXTS[kind]}")
            path = self._logs.setdefault((seen.camera.name, kind), self._folder / name)
            self._folder.mkdir(parents=True, exist_ok=True)
            with path.open("a", encoding="utf-8", newline="") as file:
                file.writelines(seen.counted.text(kind, header=not file.tell()))

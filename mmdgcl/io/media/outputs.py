"""Where the files made from each input go."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import numpy as np

from mmdgcl.errors import InputError
from mmdgcl.io.atomic import Output, fit_name
from mmdgcl.io.media.images import encode_image
from mmdgcl.io.media.sources import Frame, Source
from mmdgcl.io.media.video import write_video


class OutputFolder:
    """A folder of results, which mirrors the inputs' folders and keeps their whole names.

    Args:
        folder: It is made when the first file is written.
        sources: The run's inputs, none of which is ever overwritten.

    Attributes:
        used: Whether any file has been asked for.
    """

    def __init__(self, folder: str | os.PathLike[str], sources: Sequence[Source] = ()) -> None:
        self.folder = Path(folder)
        self.used = False
        self._inputs = {os.path.realpath(source.path) for source in sources if source.path}

    def path(self, source: Source, tail: str) -> Path:
        """Return where an output belongs: north/a.png and "plot.png" give north/a.png.plot.png.

        Raises:
            InputError: That path is one of the inputs.
        """
        path = self.folder / source.name.with_name(fit_name(f"{source.name.name}.{tail}"))
        if os.path.realpath(path) in self._inputs:
            raise InputError(f"{path} is an input and would be overwritten; write somewhere else")
        self.used = True
        return path

    def writing(
        self, source: Source, tail: str, growing: bool = False
    ) -> AbstractContextManager[Path]:
        """Write one of a source's outputs, by the rule of `mmdgcl.io.atomic.Output`.

        Args:
            source: The input that it is made from.
            tail: The end of its name, such as "points.csv".
            growing: Keep what has been written if the work is interrupted.

        Returns:
            A context manager that gives a temporary path to write to.
        """
        return Output(self.path(source, tail), source.origin, growing=growing).writing()

    @contextmanager
    def overlays(self, source: Source) -> Iterator[Callable[[Frame, np.ndarray], None]]:
        """Write a source's overlay. An interrupted video keeps the frames that it has.

        Yields:
            `add(frame, picture)`, which saves a photo's picture or extends a video's.
        """

        def save(frame: Frame, picture: np.ndarray) -> None:
            with self.writing(source, "overlay.jpg") as partial:
                encode_image(partial, picture)

        if not source.is_video:
            yield save
            return
        with self.writing(source, "overlay.mp4", growing=True) as path, write_video(path) as add:
            yield lambda frame, picture: add(picture, frame.time or 0.0)

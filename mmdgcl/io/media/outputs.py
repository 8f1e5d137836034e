"""Where the files made from each input go."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from mmdgcl.errors import InputError
from mmdgcl.io.media.images import write_image
from mmdgcl.io.media.sources import Frame, Source
from mmdgcl.io.media.video import write_video


class OutputFolder:
    """Mirrors the inputs' folders and keeps their whole names, so that no two outputs meet."""

    def __init__(self, folder: str | os.PathLike[str], sources: Sequence[Source]) -> None:
        self.folder = Path(folder)
        self.used = False
        self._inputs = {os.path.realpath(source.path) for source in sources if source.path}

    def path(self, source: Source, tail: str) -> Path:
        """The path of one of a source's outputs: north/a.png and "points.csv" give
        north/a.png.points.csv.
        """
        return self.checked(self.folder / f"{source.name}.{tail}")

    def checked(self, path: Path) -> Path:
        """`path`, unless writing there would destroy an input."""
        if os.path.realpath(path) in self._inputs:
            raise InputError(f"{path} is an input and would be overwritten; write somewhere else")
        self.used = True
        return path

    @contextmanager
    def overlays(self, source: Source) -> Iterator[Callable[[Frame, np.ndarray], None]]:
        """Yield `add(frame, picture)`, which saves a photo's picture or extends a video's."""
        if source.is_video:
            with write_video(self.path(source, "overlay.mp4")) as add:
                yield lambda frame, picture: add(picture, frame.time or 0.0)
        else:
            path = self.path(source, "overlay.jpg")
            yield lambda frame, picture: write_image(path, picture)

"""From files, folders, globs, arrays and videos to one stream of frames."""

import glob
import os
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from mmdgcl.errors import InputError
from mmdgcl.io.folders import is_wanted, list_files, natural_order
from mmdgcl.io.media.addresses import hidden, split_name
from mmdgcl.io.media.ahead import one_ahead
from mmdgcl.io.media.images import IMAGE_SUFFIXES, as_rgb, read_image
from mmdgcl.io.media.video import VIDEO_SUFFIXES, read_video

_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES


@dataclass(frozen=True, eq=False)
class Source:
    """One photo, video or array, or an input that stands for none and so has an `error`."""

    path: str | None  # as the user would write it; None for an array
    name: PurePath = field(default_factory=PurePath)  # below the folder that all inputs share
    array: Any = None
    error: InputError | None = None
    camera: str | None = None  # if it was given as NAME=PATH

    @property
    def is_video(self) -> bool:
        return self.path is not None and Path(self.path).suffix.lower() in VIDEO_SUFFIXES

    @property
    def cameras(self) -> list[str]:
        """What its camera may be called, the likeliest first: after the file or its folders."""
        if self.camera or self.path is None:
            return [self.camera or str(self.name)]
        path = Path(os.path.abspath(self.path))
        folders = [folder.name for folder in path.parents if folder.name]
        return [path.stem, *folders] if self.is_video else [*folders[:1], path.stem, *folders[1:]]

    def __str__(self) -> str:
        return self.path or str(self.name)


@dataclass(frozen=True, eq=False)
class Frame:
    source: Source
    image: np.ndarray  # upright RGB uint8
    index: int | None = None  # in a video, from 0
    time: float | None = None  # in a video, in seconds
    progress: float = 1.0  # the part of the source that is done with this frame


def find_sources(inputs: Any) -> list[Source]:
    """Expand one input, or several, in order. Nothing is decoded yet."""
    is_one = isinstance(inputs, str | os.PathLike) or not isinstance(inputs, Iterable)
    if hasattr(inputs, "ndim"):
        is_one = inputs.ndim != 4
    sources: list[Source] = []
    roots = []
    for position, item in enumerate([inputs] if is_one else inputs):
        if not isinstance(item, str | os.PathLike):
            sources.append(Source(None, PurePath(f"array-{position}"), array=item))
            continue
        camera, pattern = split_name(text := os.fspath(item))
        matches = _matches(text)
        if camera and matches[0][1] and not (named := _matches(pattern))[0][1]:
            matches = named
        else:
            camera = None
        for path, problem in matches:
            if problem:
                path = hidden(path)
                sources.append(Source(path, error=InputError(f"{path}: {problem}")))
            elif os.path.isdir(path):
                roots.append(os.path.abspath(path))
                sources += _folder_sources(path, camera)
            else:
                roots.append(os.path.dirname(os.path.abspath(path)))
                sources.append(Source(path, camera=camera))
    root = os.path.commonpath(roots) if roots else ""
    return [
        replace(source, name=PurePath(os.path.relpath(source.path, root)))
        if source.path and not source.error
        else source
        for source in sources
    ]


def read_frames(
    sources: Sequence[Source], every: int | str = 1
) -> Generator[Frame | InputError, None, None]:
    """Decode the sources in order, one frame ahead of the caller, on a thread.

    A file's fault is yielded, not raised, and the next file follows. `every` samples videos.
    """
    with closing(_frames(sources, every)) as frames:
        yield from one_ahead(frames)


def _frames(
    sources: Sequence[Source], every: int | str
) -> Generator[Frame | InputError, None, None]:
    for source in sources:
        try:
            if source.error:
                yield source.error
            elif source.path is None:
                yield Frame(source, as_rgb(source.array))
            elif source.is_video:
                for frame in read_video(source.path, every):
                    yield Frame(source, frame.image, frame.index, frame.time, frame.progress)
            else:
                yield Frame(source, read_image(source.path))
        except InputError as error:
            yield error if source.path else InputError(f"{source}: {error}")


def _matches(pattern: str) -> list[tuple[str, str | None]]:
    """The paths that an input names, or else the input with what is wrong with it."""
    # A file may really be called photo[1].jpg.
    for path in (pattern, os.path.expanduser(pattern)):
        if os.path.exists(path):
            return [(path, None)]
    if "://" in pattern:
        return [(pattern, "only local files are read here; download it first")]
    if not glob.has_magic(pattern):
        return [(pattern, "no such file or folder; check the path")]
    found = glob.glob(os.path.expanduser(pattern), recursive=True)
    files = {p for p in found if not os.path.isdir(p) and is_wanted(Path(p).name, _SUFFIXES)}
    # Folders count only if the pattern names nothing else, as in `camera*`.
    folders = {p for p in found if os.path.isdir(p) and "**" not in pattern}
    paths = sorted(files or folders, key=natural_order)
    return [(p, None) for p in paths] or [(pattern, "matches no photo or video; check the pattern")]


def _folder_sources(folder: str, camera: str | None) -> list[Source]:
    errors: list[InputError] = []
    files = list_files(folder, _SUFFIXES, errors.append)
    if not files and not errors:
        errors.append(InputError(f"{folder}: holds no photo or video; check the path"))
    failed = [Source(folder, error=error) for error in errors]
    return failed + [Source(str(file), camera=camera) for file in files]

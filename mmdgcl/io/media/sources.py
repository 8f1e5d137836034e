"""From files, folders, globs, arrays, encoded bytes and videos to one stream of frames."""

import glob
import hashlib
import io
import os
import tempfile
import weakref
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile
from pathlib import Path, PurePath
from typing import IO, Any, TypeVar

import numpy as np

from mmdgcl.errors import InputError
from mmdgcl.io.digests import file_digest
from mmdgcl.io.folders import Skipped, expand_glob, list_files, reason_to_skip
from mmdgcl.io.media.addresses import hidden, split_name
from mmdgcl.io.media.images import IMAGE_SUFFIXES, as_rgb, image_format, read_image
from mmdgcl.io.media.video import VIDEO_SUFFIXES, Span, read_video

Item = TypeVar("Item")

# A pipe cannot be rewound, so it is copied to a temporary file first.
MAX_PIPE_BYTES = 4 << 30
_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES
_BYTES = (bytes, bytearray, memoryview)


@dataclass(frozen=True, eq=False)
class Source:
    """One photo, video or array, or an input that stands for none and so has an `error`.

    Attributes:
        path: As the user would write it. None for an array, bytes or an open file.
        name: Its path below the folder that all inputs share, or one such as `array-0`.
        array: The pixels, or the PIL image, if that is what was given.
        error: What is wrong with the input.
        camera: The NAME, if it was given as NAME=PATH.
        file: The encoded photo or video, if bytes or an open file were given.
        span: Of a video, the seconds from and until which it is read; by default all of it.
    """

    path: str | None
    name: PurePath = field(default_factory=PurePath)
    array: Any = None
    error: InputError | None = None
    camera: str | None = None
    file: IO[bytes] | None = None
    span: Span | None = None

    @cached_property
    def is_video(self) -> bool:
        """Whether it is read as a video: by its suffix or, without a known one, by its content."""
        if self.file is not None:
            self.file.seek(0)
            return image_format(self.file.read(16)) is None
        if self.path is None or self.error:
            return False
        if (suffix := Path(self.path).suffix.lower()) not in _SUFFIXES and os.path.isfile(
            self.path
        ):
            with suppress(OSError), open(self.path, "rb") as file:
                return image_format(file.read(16)) is None
        return suffix in VIDEO_SUFFIXES

    @cached_property
    def origin(self) -> str:
        """A digest of its content, which tells two inputs of one name apart."""
        if self.path is not None:
            return file_digest(self.path, sampled=self.is_video)
        # What is in memory has no permanent identity, so it replaces no earlier output.
        return hashlib.sha256(os.urandom(16)).hexdigest()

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
    """A decoded photo, or one frame of a video.

    Attributes:
        source: Where it is from.
        image: Upright RGB uint8, of shape (height, width, 3).
        index: Its number in a video, from 0.
        time: Seconds since a video's first frame.
        progress: The part of the source that is done with this frame, from 0 to 1.
    """

    source: Source
    image: np.ndarray
    index: int | None = None
    time: float | None = None
    progress: float = 1.0


def find_sources(inputs: Any, skipped: Skipped | None = None) -> list[Source]:
    """Expand one input, or several, in order. Nothing is decoded yet.

    Args:
        inputs: The path of a photo, video or folder, a glob, `NAME=` before any of those, an
            array, a PIL image, encoded bytes, a file open in binary mode, or an iterable of those.
        skipped: Counts what a folder or glob holds besides photos and videos.

    Returns:
        The sources. An input that is missing or unreadable is among them, with its `error`.
    """
    items = enumerate([inputs] if _is_one(inputs) else inputs)
    return _named([found for position, item in items for found in _expand(item, position, skipped)])


def iter_sources(inputs: Any, skipped: Skipped | None = None) -> Iterable[Source]:
    """Expand inputs as `find_sources` does, but take from a generator only on demand."""
    if _is_one(inputs) or isinstance(inputs, list | tuple | set):
        return find_sources(inputs, skipped)
    return (
        source
        for position, item in enumerate(inputs)
        for source in _named(_expand(item, position, skipped))
    )


def read_frames(
    sources: Iterable[Source], every: int | str = 1
) -> Generator[Frame | InputError, None, None]:
    """Decode the sources in order.

    A list is read one frame ahead, on a thread. A generator is advanced only in the caller's
    thread, once its last item is done with, so it may reuse a buffer or hold a database cursor.

    Args:
        sources: From `find_sources` or `iter_sources`.
        every: Of a video, take every nth frame (10), or one every so often ("2s", "5m").

    Yields:
        Frames. A file's fault is yielded, not raised, after all of the file that could be read.
    """
    for group in [sources] if isinstance(sources, Sequence) else ([one] for one in sources):
        with closing(_frames(group, every)) as frames:
            ahead = len(group) > 1 or any(source.is_video for source in group)
            yield from one_ahead(frames) if ahead else frames


def one_ahead(items: Iterator[Item]) -> Generator[Item, None, None]:
    """Yield `items`, of which none may be None, while a thread makes the next one.

    Closing the generator waits for that thread.
    """
    with ThreadPoolExecutor(1) as pool:
        ahead = pool.submit(next, items, None)
        while (item := ahead.result()) is not None:
            ahead = pool.submit(next, items, None)
            yield item


def _frames(
    sources: Sequence[Source], every: int | str
) -> Generator[Frame | InputError, None, None]:
    for source in sources:
        encoded = source.path or source.file
        try:
            if source.error:
                raise source.error
            if encoded is None:
                yield Frame(source, as_rgb(source.array))
            elif source.is_video:
                for frame in read_video(encoded, every, source.span):
                    yield Frame(source, frame.image, frame.index, frame.time, frame.progress)
            else:
                yield Frame(source, read_image(encoded))
        except InputError as error:
            named = error if source.path or source.error else type(error)(f"{source}: {error}")
            named.source = source
            yield named


def _is_one(inputs: Any) -> bool:
    if hasattr(inputs, "ndim"):
        return bool(inputs.ndim != 4)
    whole = isinstance(inputs, (str, os.PathLike, *_BYTES)) or hasattr(inputs, "read")
    return whole or not isinstance(inputs, Iterable)


def _expand(item: Any, position: int, skipped: Skipped | None) -> list[tuple[Source, str | None]]:
    """Return an input's sources, each with the folder that its name must start from or above."""
    if isinstance(item, _BYTES):
        return [(Source(None, PurePath(f"bytes-{position}"), file=io.BytesIO(item)), None)]
    if hasattr(item, "read"):
        return [(_open_file(item, PurePath(f"file-{position}")), None)]
    if not isinstance(item, str | os.PathLike):
        return [(Source(None, PurePath(f"array-{position}"), array=item), None)]

    camera, pattern = split_name(text := os.fspath(item))
    errors: list[InputError] = []
    paths = _matches(text, errors)
    if not paths and camera:
        paths = _matches(pattern, errors)
    else:
        camera = None
    found: list[tuple[Source, str | None]] = []
    for path in paths:
        is_folder, named = os.path.isdir(path), not glob.has_magic(text) or os.path.exists(text)
        reason = reason_to_skip(Path(path).name, None if is_folder else _SUFFIXES)
        if reason and not named:
            if skipped is not None:
                skipped.add(path, reason)
        elif is_folder:
            files = list_files(path, _SUFFIXES, errors.append, skipped)
            found += ((Source(str(file), camera=camera), os.path.abspath(path)) for file in files)
        else:
            found.append((Source(path, camera=camera), os.path.dirname(os.path.abspath(path))))
    shown = text if paths else hidden(text)
    if not found and not errors:
        errors.append(InputError(f"{shown}: {_why_nothing(text, bool(paths))}"))
    return [*((Source(shown, error=error), None) for error in errors), *found]


def _matches(pattern: str, errors: list[InputError]) -> list[str]:
    # A file may really be called photo[1].jpg.
    for path in (pattern, os.path.expanduser(pattern)):
        if os.path.exists(path):
            return [path]
    if "://" in pattern or not glob.has_magic(pattern):
        return []
    return expand_glob(os.path.expanduser(pattern), errors.append)


def _why_nothing(text: str, exists: bool) -> str:
    if "://" in text:
        return "only local files are read here; download it first"
    if not exists and hidden(text) != text:
        return "no such file; a camera's address starts with its scheme, such as rtsp://"
    if glob.has_magic(text) and not os.path.exists(text):
        return "matches no photo or video; check the pattern"
    return f"{'holds no photo or video' if exists else 'no such file or folder'}; check the path"


def _open_file(file: Any, name: PurePath) -> Source:
    try:
        if not isinstance(file.read(0), bytes):
            raise InputError("is open as text; open it with mode 'rb'")
        if hasattr(file, "seekable") and file.seekable():
            return Source(None, name, file=file)
        copy = tempfile.TemporaryFile()  # noqa: SIM115
        source = Source(None, name, file=copy)
        weakref.finalize(source, copy.close)
        while block := file.read(1 << 20):
            copy.write(block)
            if copy.tell() > MAX_PIPE_BYTES:
                raise InputError(f"a pipe may bring {MAX_PIPE_BYTES >> 30} GiB; save it to a file")
        return source
    except (ValueError, OSError) as error:
        return Source(None, name, error=InputError(f"{name}: {error}"))


def _named(found: list[tuple[Source, str | None]]) -> list[Source]:
    roots = [PurePath(root) for root in {root for _, root in found if root}]
    levels = zip(*(root.parts for root in roots), strict=False)
    depth = sum(1 for _ in takewhile(lambda parts: len(set(parts)) == 1, levels))
    return [
        replace(source, name=name_below(PurePath(os.path.abspath(source.path)), depth))
        if root and source.path
        else source
        for source, root in found
    ]


def name_below(path: PurePath, depth: int) -> PurePath:
    """Return an absolute path less its first `depth` parts.

    Inputs on two Windows drives share no part; each drive then becomes a folder.
    """
    drive = "".join(c if c.isalnum() else "-" for c in path.anchor).strip("-")
    return PurePath(*(drive, *path.parts[1:])[depth:])

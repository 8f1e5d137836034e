"""Reading and writing video files, with one frame in memory at a time."""

import math
import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timezone
from fractions import Fraction
from pathlib import Path
from typing import IO, Any

import numpy as np

from mmdgcl.errors import InputError

# FFmpeg also opens playlists, which would have it fetch other files and addresses.
_CONTAINERS = {
    "mov": (".mp4", ".m4v", ".mov", ".3gp"),
    "matroska": (".mkv", ".webm"),
    "avi": (".avi",),
    "asf": (".wmv", ".asf"),
    "flv": (".flv",),
    "mpegts": (".ts", ".mts", ".m2ts", ".m2t"),
    "mpeg": (".mpg", ".mpeg", ".vob"),
    "dhav": (".dav",),
    "h264": (".h264", ".264", ".avc"),
    "hevc": (".h265", ".265", ".hevc"),
    "mpegvideo": (".m2v",),
    "mjpeg,mpjpeg,jpeg_pipe": (".mjpeg", ".mjpg"),
}
VIDEO_SUFFIXES = frozenset(suffix for suffixes in _CONTAINERS.values() for suffix in suffixes)
_UNITS = {"s": 1, "m": 60, "min": 60, "h": 3600}
_NAMED_GAPS = 10
Span = tuple[float, float]
# As recorders name their files: 20250131093000, 2025-01-31_09-30-00, 20250131T0930.
_NAMED_TIME = re.compile(
    r"(?<![0-9])(20[0-9]{2})"
    + r"\D?([0-9]{2})" * 2
    + r"\D{0,4}([0-9]{2})\D?([0-9]{2})\D?([0-9]{2})?"
)


class DamagedVideoError(InputError):
    """Parts of a video could not be read. It is raised after all the frames that could."""


@dataclass(frozen=True)
class Sampling:
    """Which frames to take: every `frames`-th, or the first in each span of `seconds`."""

    frames: int = 1
    seconds: float | None = None

    @classmethod
    def parse(cls, every: int | str) -> "Sampling":
        """Read a number of frames, such as 10, or a time, such as "0.5s", "5m" or "1h".

        Raises:
            InputError: It is neither, or is not above 0.
        """
        text = str(every).strip().lower()
        try:
            timed = re.fullmatch(r"(.+?) *(s|m|min|h)", text)
            step = float(timed[1]) * _UNITS[timed[2]] if timed else int(text)
        except ValueError:
            step = 0
        if not 0 < step < math.inf:
            raise InputError(
                f"cannot take a frame every {text!r}; give frames (10) or a time (2s, 5m, 1h)"
            )
        return cls(frames=step) if isinstance(step, int) else cls(seconds=step)

    def slot(self, index: int, time: float) -> int:
        """Return a frame's slot. Of the frames that share one, the first is taken."""
        return index // self.frames if self.seconds is None else int(time / self.seconds + 1e-6)

    def slots_from(self, start: float) -> Callable[[int, float], int]:
        """Return `slot`, but with one for all the frames that need no decoding before `start`."""
        if self.seconds is None:
            return lambda index, time: self.slot(index, time) if time >= start else -1
        first = self.slot(0, start)
        return lambda index, time: max(self.slot(index, time), first - 1)


@dataclass(frozen=True)
class VideoFrame:
    """One frame of a video file.

    Attributes:
        image: Upright RGB uint8.
        index: From 0, counting the frames that were skipped or damaged too.
        time: Seconds since the first frame. It only goes forward.
        progress: From 0 to 1; 0 throughout if the file does not state its length.
    """

    image: np.ndarray
    index: int
    time: float
    progress: float


def read_video(
    path: str | os.PathLike[str] | IO[bytes], every: int | str = 1, span: Span | None = None
) -> Iterator[VideoFrame]:
    """Yield a video's frames as a player shows them, going on from the next keyframe after damage.

    Args:
        path: A path, or a seekable binary file, which is read from its start and left open.
        every: Take every nth frame (10), or one every so often ("2s", "5m").
        span: Of those, take only the frames from one time in seconds until before another.

    Raises:
        DamagedVideoError: After the last frame, if parts could not be read. It names them.
        InputError: The file is missing, or no frame of it can be read.
    """
    # Counting photos need not load FFmpeg.
    import av

    from mmdgcl.io.media.decoding import as_shown
    from mmdgcl.io.media.recording import Recording

    sampling = Sampling.parse(every)
    name, suffix = (
        (f"{path}: ", Path(path).suffix) if isinstance(path, str | os.PathLike) else ("", "")
    )
    kind = "video" if suffix.lower() in VIDEO_SUFFIXES else "photo or video"
    time = None
    try:
        with open_video(path) as container:
            start, stop = span or (0, math.inf)
            recording = Recording(container, sampling.slots_from(start))
            for frame, index, time in recording.frames():
                if time >= stop:
                    break
                # The first frame of a span need not be the first of its slot.
                if time < start or (start and index % sampling.frames):
                    continue
                image = as_shown(frame, recording.stream.sample_aspect_ratio)
                yield VideoFrame(image, index, time, min(time / (recording.length or math.inf), 1))
            if time is None:
                raise EOFError
    except InputError as error:
        raise InputError(f"{name}{error}") from None
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"{name}{error.strerror}; check the path and its permissions") from None
    except (av.FFmpegError, EOFError, OSError):
        cause = f"not a {kind}, or one" if time is None else f"after {time:.1f} s the video is"
        raise InputError(f"{name}{cause} damaged or cut short; copy or export it again") from None
    if faults := [*_in_words(recording.gaps), *filter(None, [recording.shortfall])]:
        raise DamagedVideoError(
            f"{name}{', and '.join(faults)}; the rest was read. If the original is whole, copy or "
            "export it again"
        )


def open_video(path: str | os.PathLike[str] | IO[bytes]) -> Any:
    """Return a video file as a PyAV container, which can open no other file or address."""
    import av

    # Given as `options`, they crash PyAV 14 and 16 on a file whose streams have no header.
    options = {"format_whitelist": ",".join(_CONTAINERS), "protocol_whitelist": "file"}
    if not isinstance(path, str | os.PathLike):
        path.seek(0)
    file = f"file:{path}" if isinstance(path, str | os.PathLike) else path
    return av.open(file, "r", container_options=options, metadata_errors="replace")


def video_seconds(path: str | os.PathLike[str]) -> float:
    """Return the length that a video file states; 0 if it states none, or cannot be opened."""
    import av

    with suppress(av.FFmpegError, OSError), open_video(path) as container:
        return max(container.duration or 0, 0) / av.time_base
    return 0


def recording_start(path: str | os.PathLike[str]) -> datetime:
    """Return when a readable video file was recorded.

    That is the local time in its name; or else its own tag; or else its length before it was last
    modified. The name comes first, since exporting a recording sets the other two anew.
    """
    if named := _NAMED_TIME.search(Path(path).stem):
        with suppress(ValueError):
            return datetime.strptime("".join(named.groups("00")), "%Y%m%d%H%M%S").astimezone()
    with open_video(path) as container:
        tag, length = container.metadata.get("creation_time", ""), (container.duration or 0) / 1e6
    with suppress(ValueError):
        # Cameras whose clock was never set write 1904, 1970 or 2000.
        if (tagged := datetime.fromisoformat(tag[:19])).year > 2000:
            return tagged.replace(tzinfo=timezone.utc)
    return datetime.fromtimestamp(max(os.path.getmtime(path) - length, 0), timezone.utc)


def _in_words(gaps: list[tuple[float, float | None]]) -> list[str]:
    spans = [
        f"from {start:.1f} s to {'its end' if end is None else f'{end:.1f} s'}"
        for start, end in gaps[:_NAMED_GAPS]
    ]
    spans += [f"in {len(gaps) - _NAMED_GAPS} more places"] * (len(gaps) > _NAMED_GAPS)
    return [f"damaged {', '.join(spans)}"] if gaps else []


@contextmanager
def write_video(path: str | os.PathLike[str]) -> Iterator[Callable[[np.ndarray, float], None]]:
    """Write H.264 in MP4. The file is finished properly even if the block is interrupted.

    Args:
        path: It is made when the first frame is added.

    Yields:
        `add(image, seconds)`. Frames keep their times, so a sampled video keeps its pace.
    """
    import av

    tick = Fraction(1, 1000)
    stream: Any = None
    last_pts, gap = -1, 1000

    def mux(frame: Any) -> None:
        for packet in stream.encode(frame):
            packet.duration = gap  # Without one, players drop the last frame.
            stream.container.mux(packet)

    def add(image: np.ndarray, seconds: float) -> None:
        nonlocal stream, last_pts, gap
        # H.264 in the form that players accept needs even sides.
        image = np.pad(image, ((0, image.shape[0] % 2), (0, image.shape[1] % 2), (0, 0)), "edge")
        pts = max(round(seconds / tick), last_pts + 1)
        if stream is None:
            container = stack.enter_context(av.open(f"file:{path}", "w", format="mp4"))
            stream = container.add_stream("h264", options={"preset": "veryfast", "bf": "0"})
            stream.height, stream.width = image.shape[:2]
            stream.pix_fmt = "yuv420p"
            stream.time_base = stream.codec_context.time_base = tick
        else:
            gap = pts - last_pts
        frame = av.VideoFrame.from_ndarray(image, format="rgb24")
        frame.pts, frame.time_base, last_pts = pts, tick, pts
        mux(frame)

    with ExitStack() as stack:
        try:
            yield add
        finally:
            if stream is not None:
                mux(None)

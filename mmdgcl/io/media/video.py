"""Video files, one frame in memory at a time."""

import math
import os
import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from fractions import Fraction
from typing import IO, Any

import numpy as np

from mmdgcl.errors import InputError
from mmdgcl.io.media.images import MAX_PIXELS, check_pixels

# FFmpeg also opens playlists, which would have it fetch other files and addresses.
_CONTAINERS = {
    "mov": (".mp4", ".m4v", ".mov", ".3gp"),
    "matroska": (".mkv", ".webm"),
    "avi": (".avi",),
    "asf": (".wmv", ".asf"),
    "flv": (".flv",),
    "mpegts": (".ts", ".mts", ".m2ts"),
    "mpeg": (".mpg", ".mpeg"),
}
VIDEO_SUFFIXES = frozenset(suffix for suffixes in _CONTAINERS.values() for suffix in suffixes)
_TRANSPORT_PACKET_SIZES = (188, 192, 204)
_UNITS = {"s": 1, "m": 60, "min": 60, "h": 3600}


class DamagedVideoError(InputError):
    """Parts of a video could not be read. It is raised after all the frames that could."""


@dataclass(frozen=True)
class Sampling:
    """Which frames to take: every `frames`-th, or the first in each span of `seconds`."""

    frames: int = 1
    seconds: float | None = None

    @classmethod
    def parse(cls, every: int | str) -> "Sampling":
        """From a number of frames, such as 10, or of seconds, such as "0.5s"."""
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
        """Frames that share a slot are stood for by the first of them."""
        return index // self.frames if self.seconds is None else int(time / self.seconds + 1e-6)


@dataclass(frozen=True)
class VideoFrame:
    image: np.ndarray  # upright RGB uint8
    index: int  # from 0, counting the frames that were not taken too
    time: float  # seconds since the first frame
    progress: float  # 0 to 1; 0 throughout if the file does not state its length


def read_video(
    path: str | os.PathLike[str] | IO[bytes], every: int | str = 1
) -> Iterator[VideoFrame]:
    """Yield frames as a player shows them. A damaged file raises after its last good frame."""
    import av

    sampling = Sampling.parse(every)
    limits = {"max_pixels": str(MAX_PIXELS)}
    options = {"format_whitelist": ",".join(_CONTAINERS), "protocol_whitelist": "file", **limits}
    time = None
    if named := isinstance(path, str | os.PathLike):
        file: Any = f"file:{path}"
    else:
        (file := path).seek(0)
    name = f"{path}: " if named else ""
    try:
        with av.open(file, "r", options=options, metadata_errors="replace") as container:
            stream = picture_stream(container)
            stream.thread_type, stream.codec_context.options = "AUTO", limits
            length = (container.duration or math.inf) / av.time_base
            start = taken = None
            for index, frame in enumerate(_decode(container, stream)):
                if frame.time is None:
                    time = float(index / (stream.guessed_rate or 25))
                else:
                    start = frame.time if start is None else start
                    time = frame.time - start
                if (slot := sampling.slot(index, time)) != taken:
                    taken = slot
                    image = as_shown(frame, stream.sample_aspect_ratio)
                    yield VideoFrame(image, index, time, min(max(time / length, 0), 1))
            if time is None:
                raise InputError("the video has no frames; copy or export it again")
    except InputError as error:
        raise InputError(f"{name}{error}") from None
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"{name}{error.strerror}; check the path and its permissions") from None
    except (av.FFmpegError, EOFError):
        cause = "not a video, or one" if time is None else f"after {time:.1f} s the video is"
        raise InputError(f"{name}{cause} damaged or cut short; copy or export it again") from None


@contextmanager
def write_video(path: str | os.PathLike[str]) -> Iterator[Callable[[np.ndarray, float], None]]:
    """Yield `add(image, seconds)`. Frames keep their times, so a sampled video keeps its pace."""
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


def picture_stream(container: Any) -> Any:
    stream = container.streams.best("video")
    if stream is None or stream.codec_context is None:
        raise InputError("holds no video that can be decoded; export it as H.264 in MP4")
    check_pixels(stream.width, stream.height)
    return stream


def _decode(container: Any, stream: Any) -> Iterator[Any]:
    """Every frame. FFmpeg stops silently where a file was cut, so that is checked here."""
    kind = container.format.name.split(",")[0]
    frame_time = float(1 / (stream.average_rate or stream.guessed_rate or 25))
    reached = 0.0
    started = False
    stamps: deque[int] = deque()
    for packet in container.demux():
        stamp = packet.dts if packet.pts is None else packet.pts
        if stamp is not None:
            lasts = float((packet.duration or 0) * packet.time_base) or frame_time
            reached = max(reached, float(stamp * packet.time_base) + lasts)
        # A recording cut from a live stream begins with frames that nothing can decode.
        if packet.stream.index != stream.index or not (started := started or packet.is_keyframe):
            continue
        if kind == "avi" and packet.size:
            # AVI stores times in the order of decoding, which is not the order of showing.
            stamps.append(packet.dts)
        for frame in stream.decode(None if packet.is_corrupt else packet):
            if frame.is_corrupt:
                raise EOFError
            if stamps:
                frame.pts = stamps.popleft()
            yield frame
        if packet.is_corrupt:
            raise EOFError

    if kind == "mpegts" and all(container.size % size for size in _TRANSPORT_PACKET_SIZES):
        raise EOFError
    if kind == "avi":
        # FFmpeg shortens an AVI's duration to fit the file, but keeps the header's frame count.
        stated = float(stream.frames * stream.time_base)
    else:
        # MPEG streams state no length; FFmpeg's is an estimate.
        stated = 0.0 if kind.startswith("mpeg") else (container.duration or 0) / 1e6
    if reached < stated - max(0.1, 2.5 * frame_time):
        raise InputError(
            f"the video ends at {reached:.1f} s of its stated {stated:.1f} s; copy it again"
        )


def as_shown(frame: Any, pixel_aspect: Fraction | None) -> np.ndarray:
    width = max(1, round(frame.width * (pixel_aspect or 1)))
    check_pixels(width, frame.height)
    image = frame.to_ndarray(width=width, height=frame.height, format="rgb24")
    return np.ascontiguousarray(np.rot90(image, round(frame.rotation / 90)))

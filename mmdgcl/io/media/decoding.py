"""From packets to pictures, alike for video files and live cameras."""

from collections import deque
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import av
import numpy as np
from av.sidedata.sidedata import SideDataContainer

from mmdgcl.errors import InputError
from mmdgcl.io.media.images import MAX_PIXELS, check_pixels

# Streams with no container, which have no timestamps.
RAW_FORMATS = ("h264", "hevc", "mjpeg", "mpjpeg", "jpeg_pipe", "mpegvideo")
# In these, a clock that leaps by over a minute was set anew. Elsewhere, the recording paused.
_RESTARTING_FORMATS = ("mpegts", "mpeg", "flv", "dhav", "hls")
_MAX_PAUSE_SECONDS = 60


class Decoder:
    """Decodes one stream, and withholds the frames from any damage up to the next keyframe.

    Args:
        stream: A PyAV video stream.
        threads: Decode several frames at once, which is quicker but holds frames back.

    Attributes:
        damaged: Whether frames are being withheld.
        faults: How often damage has been met.
    """

    def __init__(self, stream: Any, threads: bool) -> None:
        self.damaged, self.faults = False, 0
        self._stream, self._codec = stream, stream.codec_context
        stream.thread_type, self._codec.thread_count = ("AUTO", 0) if threads else ("SLICE", 1)
        # A JPEG that is cut short is an error only on request.
        strict = {"err_detect": "explode"} if self._codec.name == "mjpeg" else {}
        self._codec.options = {"max_pixels": str(MAX_PIXELS), **strict}
        self._keyframes: deque[int] = deque(maxlen=64)
        self._awaiting_keyframe = False
        self._restarted_at: int | None = None
        self._stale = 0
        self._corrupt_dts: int | None = None

    def decode(self, packet: Any, after_loss: bool = False) -> Iterator[Any]:
        """Yield the sound frames that a packet releases.

        Args:
            packet: The next packet, or None at the end.
            after_loss: Data is known to be missing before this packet.
        """
        if packet is None:
            yield from self._frames(None)
            return
        # A transport stream's flag can come one packet early, and HEVC's decoder notices nothing.
        suspect = self._corrupt_dts is not None and (packet.dts or 0) > self._corrupt_dts
        self._corrupt_dts = packet.dts if packet.is_corrupt and self._codec.name == "hevc" else None
        if (corrupt := packet.is_corrupt or suspect) or after_loss:
            if not self._awaiting_keyframe:
                last = self._frames(None)
                yield from (f for f in last if None in (f.pts, packet.pts) or f.pts < packet.pts)
            self.restart()
            self._fail()
        if corrupt or (self._awaiting_keyframe and not packet.is_keyframe):
            return
        if packet.is_keyframe and packet.pts is not None:
            self._keyframes.append(packet.pts)
        if packet.is_keyframe:
            self._restarted_at = packet.pts if self._awaiting_keyframe else None
            self._awaiting_keyframe = False
        elif None not in (packet.pts, self._restarted_at) and packet.pts < self._restarted_at:
            return  # It is shown before its keyframe, and builds on frames that were left out.
        yield from self._frames(packet)

    def restart(self) -> None:
        """Drop the frames that are under way, and go on from the next keyframe."""
        if self._codec.is_open:
            self._codec.flush_buffers()
        self._awaiting_keyframe, self._stale = True, 0

    def _fail(self) -> None:
        self.damaged = True
        self.faults += 1

    def _frames(self, packet: Any) -> Iterator[Any]:
        try:
            frames = self._stream.decode(packet)
        except av.FFmpegError:
            self._fail()
            # A keyframe that waits to be shown is older than the damage, and does not end it.
            self._stale = int(self._codec.has_b_frames)
            return
        for frame in frames:
            stale, self._stale = self._stale, 0
            if frame.is_corrupt:
                self._fail()
            elif not stale and (frame.key_frame or frame.pts in self._keyframes):
                self.damaged = False
            if not self.damaged:
                yield frame


class Clock:
    """Rewrites packets' timestamps, so that time runs on where the stream's own clock restarts.

    Args:
        stream: A PyAV video stream.

    Attributes:
        step: The ticks of the stream's time base that a frame lasts.
        latest: The highest presentation time so far, in ticks.
        in_decoding_order: Whether the times tell only the order of decoding, not that of showing.
    """

    def __init__(self, stream: Any) -> None:
        kind = stream.container.format.name
        self._raw = kind in RAW_FORMATS
        rate = stream.codec_context.framerate if self._raw else stream.average_rate
        self.step = max(1, round(1 / (rate or stream.guessed_rate or 25) / stream.time_base))
        self.latest: int | None = None
        self.in_decoding_order = self._raw or kind == "avi"
        second = 1 / stream.time_base
        pause = max(_MAX_PAUSE_SECONDS * second, 10 * self.step)
        # Matroska stores no decoding times, and FFmpeg's guesses can be a little out of order.
        self._allowed = (0, pause) if kind in _RESTARTING_FORMATS else (-second, float("inf"))
        self._offset = 0
        self._last_dts: int | None = None

    def stamp(self, packet: Any) -> int:
        """Give the stream's next packet its presentation time, and return that, in ticks."""
        following = 0 if self.latest is None else self.latest + self.step
        dts = None if self._raw else packet.dts
        pts: Any = dts if self.in_decoding_order or packet.pts is None else packet.pts
        if dts is not None:
            jump = 0 if self._last_dts is None else dts - self._last_dts
            if not self._allowed[0] <= jump <= self._allowed[1]:
                self._offset = following - pts
            self._last_dts = dts
        packet.pts = stamp = following if pts is None else pts + self._offset
        self.latest = stamp if self.latest is None else max(self.latest, stamp)
        return stamp


def picture_stream(container: Any) -> Any:
    """Return a PyAV container's main video stream.

    Raises:
        InputError: It has none that can be decoded, or its frames are too large.
    """
    stream = container.streams.best("video")
    if stream is None or stream.codec_context is None:
        raise InputError("holds no video that can be decoded; export it as H.264 in MP4")
    check_pixels(stream.width, stream.height)
    return stream


def demux(container: Any) -> Iterator[Any]:
    """Yield the packets of all streams, without the empty ones that PyAV adds at the end.

    PyAV raises IndexError among those if a stream, such as the sound, began late.
    """
    for packet in container.demux():
        if not packet.size and packet.dts is None and packet.pts is None:
            return
        yield packet


def as_shown(frame: Any, pixel_aspect: Fraction | None) -> np.ndarray:
    """Return a PyAV frame as a player shows it: RGB, with square pixels, turned and mirrored.

    Raises:
        InputError: It is too large.
    """
    width = max(1, round(frame.width * (pixel_aspect or 1)))
    check_pixels(width, frame.height)
    image = frame.to_ndarray(width=width, height=frame.height, format="rgb24")
    # `frame.side_data` would tie the frame into a cycle, which only the garbage collector frees.
    side_data = SideDataContainer(frame)  # type: ignore[call-arg]
    if (matrix := side_data.get("DISPLAYMATRIX")) is not None:
        # The stored (x, y) is shown at (a x + c y, b x + d y).
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        if abs(b) > abs(a):
            image, a, d = image.swapaxes(0, 1), c, b
        image = image[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
    return np.ascontiguousarray(image)

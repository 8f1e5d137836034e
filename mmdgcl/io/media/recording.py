"""One pass over a video file: which frames to decode, their numbers and times, and the damage."""

import heapq
from collections.abc import Callable, Iterator
from typing import Any

import av

from mmdgcl.io.media.decoding import RAW_FORMATS, Clock, Decoder, demux, picture_stream

# A shorter video is decoded whole, which costs little and finds all of its damage.
SKIP_FROM_SECONDS = 30.0
_MAX_HELD_BYTES = 64 << 20
_MAX_REORDERED_FRAMES = 16
_MAX_READ_FAILURES = 100
_TRANSPORT_PACKET_SIZES = (188, 192, 204)


class Recording:
    """The sampled frames of an open video file.

    Packets are held back until a frame among them is wanted, and dropped at the next keyframe if
    none was.

    Args:
        container: A PyAV input container.
        slot: Gives a number for a frame's index and time. The first frame of each is wanted.

    Attributes:
        stream: The video stream.
        length: The seconds that the file states, or 0.
        gaps: The start and end, in seconds, of each damaged stretch. None is the end of the file.
        shortfall: What else is missing, in words, once all frames have been taken.
    """

    def __init__(self, container: Any, slot: Callable[[int, float], int]) -> None:
        self.stream = picture_stream(container)
        self.length = max(container.duration or 0, 0) / av.time_base
        self.gaps: list[tuple[float, float | None]] = []
        self.shortfall: str | None = None
        self._container, self._slot = container, slot
        self._kind = container.format.name.split(",")[0]
        self._decoder, self._clock = Decoder(self.stream, threads=True), Clock(self.stream)
        self._tick = float(self.stream.time_base)
        self._pending: list[int] = []  # a heap of the times of the packets not yet seen as frames
        self._start: int | None = None
        self._index, self._time = -1, 0.0
        self._taken: int | None = None
        self._faults, self._skipped = 0, False
        # Two fields may be two packets, so that packets cannot be counted as frames.
        self._interlaced = False

    def frames(self) -> Iterator[tuple[Any, int, float]]:
        """Yield each wanted PyAV frame, with its index and its seconds since the first frame."""
        held: list[Any] = []
        held_bytes = 0
        for packet, after_loss in self._packets():
            before = self._clock.latest
            stamp = self._clock.stamp(packet)
            if held and packet.is_keyframe and self._needs_nothing_before(stamp, before):
                held, held_bytes, self._skipped = [], 0, True
                self._decoder.restart()
            if not packet.is_discard:
                heapq.heappush(self._pending, stamp)
            urgent = after_loss or packet.is_corrupt or held_bytes > _MAX_HELD_BYTES
            if not urgent and self._can_wait():
                held.append(packet)
                held_bytes += packet.size
                continue
            for waiting in held:
                yield from self._decode(waiting)
            held, held_bytes = [], 0
            yield from self._decode(packet, after_loss)
        if not held:
            yield from self._decode(None)
        if self._decoder.faults > self._faults:
            self.gaps.append((self._next_time(), None))

    def _seconds(self, stamp: int) -> float:
        return (stamp - (self._start or 0)) * self._tick

    def _next_time(self) -> float:
        return self._time + self._step() if self._index >= 0 else 0.0

    def _can_wait(self) -> bool:
        """Whether no packet so far holds a wanted frame."""
        time = self._seconds(self._clock.latest or 0)
        unordered = self._clock.in_decoding_order and self.stream.codec_context.has_b_frames
        return (
            max(self.length, time) > SKIP_FROM_SECONDS
            and not (unordered or self._interlaced or self._decoder.damaged)
            and self._slot(self._index + len(self._pending), time) == self._taken
        )

    def _needs_nothing_before(self, keyframe: int, latest: int | None) -> bool:
        """Frames that are shown just before a keyframe may be decoded after it, from both sides."""
        index = self._index + len(self._pending) + _MAX_REORDERED_FRAMES
        adjoining = keyframe - (latest or 0) < 1.5 * self._clock.step
        return adjoining or self._slot(index, self._seconds(keyframe)) == self._taken

    def _decode(self, packet: Any, after_loss: bool = False) -> Iterator[tuple[Any, int, float]]:
        pending = self._pending
        for frame in self._decoder.decode(packet, after_loss):
            damaged, self._faults = self._decoder.faults > self._faults, self._decoder.faults
            stamp, first = frame.pts, pending[0] if pending else frame.pts or 0
            if stamp is None or (self._clock.in_decoding_order and not (damaged or self._skipped)):
                stamp = first
            if self._start is None:
                self._start = first if damaged else stamp
            passed = 0
            while pending and pending[0] <= stamp:
                passed += heapq.heappop(pending) < stamp
            time = self._seconds(stamp)
            if self._index >= 0 and time <= self._time:
                time = self._time + 0.001
            if damaged:
                self.gaps.append((min(self._next_time(), time), time))
                if self._kind != "mov":  # Only its index keeps the packets that were lost whole.
                    passed = max(passed, round((time - self._next_time()) / self._step()))
            self._index += 1 + (passed if damaged or self._skipped else 0)
            self._time, self._skipped, self._interlaced = time, False, frame.interlaced_frame
            if (slot := self._slot(self._index, time)) != self._taken:
                self._taken = slot
                yield frame, self._index, time

    def _packets(self) -> Iterator[tuple[Any, bool]]:
        """Yield the video's packets, each with whether data was lost just before it."""
        started, lost = self._kind == "mov", False
        # FFmpeg steps over their damage in silence. An alpha plane also lies between packets.
        has_alpha = "alpha_mode" in map(str.lower, self.stream.metadata)
        hides_holes = self._kind in ("matroska", "flv") and not has_alpha
        reached, failures, strangers = 0.0, 0, 0
        last: tuple[int, int] | None = None  # where the last packet should end, and its time
        while failures < _MAX_READ_FAILURES:
            try:
                for packet in demux(self._container):
                    failures = 0
                    if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                        lasts = float((packet.duration or 0) * packet.time_base) or self._step()
                        reached = max(reached, float(stamp * packet.time_base) + lasts)
                    if packet.stream.index != self.stream.index:
                        last = last and (last[0] + packet.size + 32, last[1])
                        strangers += self._kind == "mpegts" and packet.stream.type == "video"
                        if strangers * self._step() > 2:
                            self.shortfall = "a part in another video stream was not read"
                        continue
                    strangers = 0
                    if hides_holes and None not in (packet.pos, stamp):
                        # At a hole, both bytes and time are gone.
                        if last and packet.pos > last[0] + 128:
                            lost |= stamp > last[1] + 1.5 * self._clock.step
                        last = packet.pos + packet.size, max(stamp, last[1] if last else stamp)
                    # A recording cut from a live stream begins with frames that nothing can decode.
                    if packet.size and (started := started or packet.is_keyframe):
                        yield packet, lost
                        lost = False
                break
            except av.FFmpegError:
                lost, failures = True, failures + 1
        self._check_end(reached, lost)

    def _step(self) -> float:
        return self._clock.step * self._tick

    def _check_end(self, reached: float, lost: bool) -> None:
        """FFmpeg stops silently where a file was cut."""
        if self._kind == "avi":
            # FFmpeg shortens an AVI's duration to fit the file, but keeps the header's frame count.
            stated = self.stream.frames * self._tick
        else:
            # These state no length; FFmpeg's is an estimate.
            stated = 0 if self._kind in ("mpeg", "mpegts", "dhav", *RAW_FORMATS) else self.length
        size = self._container.size
        if reached < stated - max(0.1, 2.5 * self._step()):
            self.shortfall = f"it ends at {reached:.1f} s of its stated {stated:.1f} s"
        elif lost or (self._kind == "mpegts" and all(size % n for n in _TRANSPORT_PACKET_SIZES)):
            self.shortfall = "its end is cut short"

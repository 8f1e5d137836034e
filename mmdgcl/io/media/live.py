"""Live cameras: always the newest frame, however slow the reader, and through any break.

A thread for each camera takes packets off the wire, which is cheap, and keeps those since the last
keyframe. They are decoded only when a frame is asked for.
"""

import errno
import ssl
import sys
import threading
import time
from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import av
import numpy as np

from mmdgcl.errors import InputError
from mmdgcl.io.media.addresses import Camera
from mmdgcl.io.media.frame_status import OFFLINE, UNDECODABLE, FrameWatch
from mmdgcl.io.media.images import MAX_PIXELS
from mmdgcl.io.media.video import as_shown, picture_stream

TIMEOUT_SECONDS = 10.0
RETRY_SECONDS = 2.0
# Cameras lock an account that keeps failing to log in.
_SLOW_RETRY_SECONDS = 60.0
# Past either, a camera that sends few keyframes is decoded as its packets come.
_MAX_PACKETS, _MAX_BYTES = 500, 32 << 20
_REORDERED_FRAMES = 4
_OPTIONS = {
    # No playlist or redirect may open a local file.
    "protocol_whitelist": "tcp,tls,rtp,udp,http,https,httpproxy,crypto,rtmp,rtmps",
    "format_whitelist": "rtsp,mpjpeg,mjpeg,jpeg_pipe,mpegts,hls,flv,mov,matroska,h264,hevc",
    "rtsp_transport": "tcp",  # UDP drops packets when the processor is busy.
    "allowed_media_types": "video",
    "analyzeduration": "1000000",
    "fpsprobesize": "0",
    "tls_verify": "1",
    "max_pixels": str(MAX_PIXELS),
}


@dataclass(frozen=True, eq=False)
class LiveFrame:
    camera: Camera
    clock: datetime  # when it arrived, by this computer's clock
    status: str
    image: np.ndarray | None = None  # upright RGB uint8; None if offline or undecodable
    problem: str | None = None  # why there is no image
    lasting: bool = False  # the problem is a wrong setting, which waiting will not mend


def _now() -> datetime:
    return datetime.now().astimezone()


def _open(camera: Camera) -> Any:
    # FFmpeg's log quotes addresses, and torchvision turns it on.
    av.logging.set_level(None)
    settings: dict[str, Any] = {"timeout": TIMEOUT_SECONDS, "metadata_errors": "replace"}
    if not camera.is_webcam:
        authorities = ssl.get_default_verify_paths().cafile
        options = _OPTIONS | ({"ca_file": authorities} if authorities else {})
        return av.open(camera.address, options=options, **settings)
    device = camera.address
    if sys.platform == "darwin":
        return av.open(device, format="avfoundation", options={"framerate": "30"}, **settings)
    if sys.platform == "win32":
        return av.open(f"video={device}", format="dshow", **settings)
    return av.open(f"/dev/video{device}" if device.isdigit() else device, format="v4l2", **settings)


def _explain(error: Exception, camera: Camera) -> tuple[str, str, bool]:
    """Status, cause, and whether it lasts. Never the error's own text, which holds the address."""
    if isinstance(error, InputError):
        return UNDECODABLE, str(error), True
    if isinstance(error, av.HTTPUnauthorizedError | av.HTTPForbiddenError):
        return OFFLINE, "refused the user or password; check them", True
    if isinstance(error, av.ExitError | TimeoutError):
        return OFFLINE, f"sent no video for {TIMEOUT_SECONDS:g} s", False
    if isinstance(error, av.InvalidDataError) or getattr(error, "errno", 0) == errno.EINVAL:
        return UNDECODABLE, "sends no video that can be read; check the address", False
    if getattr(error, "errno", 0) == errno.EIO and "s://" in camera.shown:
        return OFFLINE, "no secure connection; name a self-made certificate in SSL_CERT_FILE", False
    if isinstance(error, av.FFmpegError):
        return OFFLINE, error.strerror or "failed", False
    return OFFLINE, "the stream ended" if isinstance(error, EOFError) else repr(type(error)), False


class CameraReader:
    """Reads one camera until `close`, and connects again after a break."""

    def __init__(self, camera: Camera) -> None:
        self.camera = camera
        self._watch = FrameWatch()
        self._closed = threading.Event()
        # `_decoding` is taken first. `_arriving` is held only for moments.
        self._decoding, self._arriving = threading.Lock(), threading.Lock()
        self._stream: Any = None
        self._packets: list[Any] = []
        self._waiting_bytes = 0
        self._arrived = _now()
        self._frame: Any = None  # decoded, and not yet handed out
        self._damaged = False  # damage carries over to the frames up to the next keyframe
        self._pictured = 0.0  # when packets last gave a frame
        self._fault: tuple[str, str, bool] | None = None
        self._thread = threading.Thread(target=self._run, name=camera.name, daemon=True)
        self._thread.start()

    def close(self, wait: float = 0.0) -> None:
        self._closed.set()
        self._thread.join(wait)

    def newest(self) -> LiveFrame | None:
        """None if the camera is well but has sent nothing since the last call."""
        with self._decoding:
            if fault := self._fault:
                return LiveFrame(self.camera, _now(), fault[0], None, *fault[1:])
            arrived = self._decode()
            frame, self._frame = self._frame, None
            if frame is not None and not self._damaged:
                with suppress(InputError, av.FFmpegError):
                    image = as_shown(frame, self._stream.sample_aspect_ratio)
                    status = self._watch(image, time.monotonic())
                    return LiveFrame(self.camera, arrived or self._arrived, status, image)
            if frame is not None or (arrived and (self._damaged or self._is_overdue())):
                return LiveFrame(self.camera, _now(), UNDECODABLE, None, "sends damaged frames")
        return None

    def _decode(self) -> datetime | None:
        """Decode the waiting packets, if there are any, and tell when the last one came."""
        with self._arriving:
            packets, self._packets, self._waiting_bytes = self._packets, [], 0
            arrived = self._arrived
        for packet in packets:
            self._damaged = packet.is_corrupt or (self._damaged and not packet.is_keyframe)
            try:
                for self._frame in self._stream.decode(packet):  # noqa: B020
                    self._damaged |= self._frame.is_corrupt
                    self._pictured = time.monotonic()
            except av.FFmpegError:
                self._damaged = True
        return arrived if packets else None

    def _run(self) -> None:
        while not self._closed.is_set():
            try:
                with _open(self.camera) as container:
                    try:
                        self._receive(container)
                    finally:
                        with self._decoding:
                            self._stream, self._packets, self._frame = None, [], None
            except Exception as error:  # A thread's traceback would print the address.
                self._fault = _explain(error, self.camera)
                self._closed.wait(_SLOW_RETRY_SECONDS if self._fault[2] else RETRY_SECONDS)

    def _receive(self, container: Any) -> None:
        kind = container.format.name
        ends = container.duration or kind == "jpeg_pipe"
        if ends and kind != "rtsp" and (container.size or 0) > 0:
            raise InputError("is a file, not a live stream; download it first")
        stream = picture_stream(container)
        # Threads would hold frames back. A JPEG that is cut short is an error only on request.
        stream.thread_type, stream.codec_context.thread_count = "SLICE", 1
        strict = {"err_detect": "explode"} if stream.codec_context.name == "mjpeg" else {}
        stream.codec_context.options = {"max_pixels": str(MAX_PIXELS), **strict}
        # A decoder that reorders shows a keyframe only some packets later.
        kept = 1 + _REORDERED_FRAMES * bool(stream.codec_context.has_b_frames)
        self._pictured, self._damaged = time.monotonic(), False
        self._stream, started, last = stream, False, time.monotonic()
        for packet in container.demux():
            if self._closed.is_set():
                return
            if packet.stream.index != stream.index:
                # Sound that goes on alone keeps FFmpeg's own timeout from firing.
                if time.monotonic() - last > TIMEOUT_SECONDS:
                    raise TimeoutError
                continue
            last = time.monotonic()
            # Nothing can decode what comes before the first keyframe.
            started = started or packet.is_keyframe
            if not packet.size or not (started or self._is_overdue()):
                continue
            with self._arriving:
                self._packets.append(packet)
                self._waiting_bytes += packet.size
                if len(self._packets) > kept and self._packets[-kept].is_keyframe:
                    del self._packets[:-kept]
                    self._waiting_bytes = sum(waiting.size for waiting in self._packets)
                self._arrived, self._fault = _now(), None
            if len(self._packets) > _MAX_PACKETS or self._waiting_bytes > _MAX_BYTES:
                with self._decoding:
                    self._decode()
        raise EOFError

    def _is_overdue(self) -> bool:
        return time.monotonic() - self._pictured > TIMEOUT_SECONDS


def read_cameras(
    cameras: Sequence[Camera], every: float = 1.0, duration: float | None = None
) -> Generator[LiveFrame, None, None]:
    """Each camera's newest frame in turn, every `every` seconds or as often as they are taken.

    It ends after `duration` seconds, if that is given.
    """
    readers = [CameraReader(camera) for camera in cameras]
    start = time.monotonic()
    end = start + (duration or float("inf"))
    due = dict.fromkeys(readers, start)
    try:
        while True:
            reader = min(due, key=due.__getitem__)
            time.sleep(max(0, min(due[reader], end) - time.monotonic()))
            if (now := time.monotonic()) >= end:
                return
            frame = reader.newest()
            if frame is None:
                due[reader] = now + min(every, 0.05)
            else:
                # Turns that were missed are not made up for.
                period = every if frame.image is not None else max(every, 0.5)
                due[reader] = max(due[reader] + period, now + period / 2)
                yield frame
    finally:
        for wait in (0.0, 0.5):
            for reader in readers:
                reader.close(wait)

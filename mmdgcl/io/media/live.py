"""Live cameras: always the newest frame, however slow the reader, and through any break.

A thread for each camera takes packets off the wire, which is cheap, and keeps those since the last
keyframe. They are decoded only when a frame is asked for.
"""

import errno
import ssl
import sys
import threading
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from urllib.error import HTTPError, URLError

import av
import numpy as np

from mmdgcl.errors import InputError
from mmdgcl.io.media.addresses import Camera
from mmdgcl.io.media.decoding import Clock, Decoder, as_shown, demux, picture_stream
from mmdgcl.io.media.frame_status import OFFLINE, UNDECODABLE, FrameWatch
from mmdgcl.io.media.hls import HlsClient
from mmdgcl.io.media.video import open_video

TIMEOUT_SECONDS = 10.0
RETRY_SECONDS = 2.0
# Cameras lock an account that keeps failing to log in.
_SLOW_RETRY_SECONDS = 60.0
# Past either, a camera that sends few keyframes is decoded as its packets come.
_MAX_PACKETS, _MAX_BYTES = 500, 32 << 20
_REORDERED_FRAMES = 4
# FFmpeg 8.0. Before it, RTSP ignores the options for TLS.
_RTSPS_LIBAVFORMAT = (62, 3)
_OPTIONS = {
    # No playlist or redirect may open a local file.
    "protocol_whitelist": "tcp,tls,rtp,udp,http,https,httpproxy,crypto,rtmp,rtmps",
    "format_whitelist": "rtsp,mpjpeg,mjpeg,jpeg_pipe,mpegts,flv,mov,matroska,h264,hevc",
    "rtsp_transport": "tcp",  # UDP drops packets when the processor is busy.
    "allowed_media_types": "video",
    "analyzeduration": "1000000",
    "fpsprobesize": "0",
    "tls_verify": "1",
}


@dataclass(frozen=True, eq=False)
class LiveFrame:
    """One observation of a camera.

    Attributes:
        camera: The camera.
        clock: When the frame arrived, by this computer's clock.
        status: One of those in `mmdgcl.io.media.frame_status`.
        image: Upright RGB uint8; None if it is offline or undecodable.
        problem: Why there is no image.
        lasting: The problem is a wrong setting, which waiting will not fix.
    """

    camera: Camera
    clock: datetime
    status: str
    image: np.ndarray | None = None
    problem: str | None = None
    lasting: bool = False


def _now() -> datetime:
    return datetime.now().astimezone()


@contextmanager
def _connected(camera: Camera, hls: HlsClient | None) -> Iterator[Any]:
    # FFmpeg's log quotes addresses, and torchvision turns it on.
    av.logging.set_level(None)
    container: Any = None
    if not hls or ".m3u8" not in camera.address.lower():
        try:
            container = _open(camera)
        except av.FFmpegError as error:
            # A playlist under another name is refused as any unknown format is.
            if not (hls and _is_unreadable(error)):
                raise
    if not hls or container is not None:
        with container:
            yield container
        return
    try:
        with hls.open(_OPTIONS) as container:
            yield container
    except Exception as error:
        raise hls.error or error from None


def _open(camera: Camera) -> Any:
    settings: dict[str, Any] = {"timeout": TIMEOUT_SECONDS, "metadata_errors": "replace"}
    if camera.is_file:
        return open_video(camera.address)
    if camera.shown.startswith("rtsps") and av.library_versions["libavformat"] < _RTSPS_LIBAVFORMAT:
        raise InputError(
            "this PyAV cannot check its certificate; pip install --upgrade 'av>=16,<19'"
        )
    if not camera.is_webcam:
        authorities = ssl.get_default_verify_paths().cafile
        options = _OPTIONS | ({"ca_file": authorities} if authorities else {})
        return av.open(camera.address, container_options=options, **settings)
    device = camera.address
    if sys.platform == "darwin":
        return av.open(device, format="avfoundation", options={"framerate": "30"}, **settings)
    if sys.platform == "win32":
        return av.open(f"video={device}", format="dshow", **settings)
    return av.open(f"/dev/video{device}" if device.isdigit() else device, format="v4l2", **settings)


def _is_unreadable(error: object) -> bool:
    return isinstance(error, av.InvalidDataError) or getattr(error, "errno", 0) == errno.EINVAL


def _explain(error: Any, camera: Camera) -> tuple[str, str, bool]:
    """Return a status, its cause, and whether it lasts. An error's own text holds the address."""
    if isinstance(error, HTTPError) and error.code not in (401, 403):
        return OFFLINE, f"the server answered {error.code}", False
    if isinstance(error, HTTPError | av.HTTPUnauthorizedError | av.HTTPForbiddenError):
        return OFFLINE, "refused the user or password; check them", True
    error = error.reason if isinstance(error, URLError) else error
    if isinstance(error, InputError):
        return UNDECODABLE, str(error), True
    if isinstance(error, av.ExitError | TimeoutError):
        return OFFLINE, f"sent no video for {TIMEOUT_SECONDS:g} s", False
    failed_tls = getattr(error, "errno", 0) == errno.EIO and "s://" in camera.shown
    if failed_tls or isinstance(error, ssl.SSLError):
        return OFFLINE, "no secure connection; name a self-made certificate in SSL_CERT_FILE", False
    if _is_unreadable(error):
        return UNDECODABLE, "sends no video that can be read; check the address", camera.is_file
    if isinstance(error, av.FFmpegError | OSError):
        return OFFLINE, error.strerror or "failed", camera.is_file
    return OFFLINE, "the stream ended" if isinstance(error, EOFError) else repr(type(error)), False


class CameraReader:
    """Reads one camera on a thread until `close`, and connects again after a break.

    Args:
        camera: From `find_cameras`.
    """

    def __init__(self, camera: Camera) -> None:
        self.camera = camera
        self._watch = FrameWatch()
        self._closed = threading.Event()
        # `_decoding` is taken first. `_arriving` is held only for moments.
        self._decoding, self._arriving = threading.Lock(), threading.Lock()
        self._stream: Any = None
        self._decoder: Any = None
        self._packets: list[Any] = []
        self._waiting_bytes = 0
        self._arrived = _now()
        self._frame: Any = None  # decoded, and not yet handed out
        self._pictured = 0.0  # when packets last gave a frame
        self._fault: tuple[str, str, bool] | None = None
        self._thread = threading.Thread(target=self._run, name=camera.name, daemon=True)
        self._thread.start()

    def close(self, wait: float = 0.0) -> None:
        """Disconnect, and wait up to `wait` seconds for the thread to end."""
        self._closed.set()
        self._thread.join(wait)

    def newest(self) -> LiveFrame | None:
        """Return the newest frame, or None if the camera is well but has sent nothing new."""
        with self._decoding:
            if fault := self._fault:
                return LiveFrame(self.camera, _now(), fault[0], None, *fault[1:])
            arrived = self._decode()
            frame, self._frame = self._frame, None
            damaged = self._decoder is not None and self._decoder.damaged
            if frame is not None and not damaged:
                with suppress(InputError, av.FFmpegError):
                    image = as_shown(frame, self._stream.sample_aspect_ratio)
                    status = self._watch(image, time.monotonic())
                    return LiveFrame(self.camera, arrived or self._arrived, status, image)
            if frame is not None or (arrived and (damaged or self._is_overdue())):
                return LiveFrame(self.camera, _now(), UNDECODABLE, None, "sends damaged frames")
        return None

    def _decode(self) -> datetime | None:
        """Decode the waiting packets, if there are any, and tell when the last one came."""
        with self._arriving:
            packets, self._packets, self._waiting_bytes = self._packets, [], 0
            arrived = self._arrived
        for packet in packets:
            for self._frame in self._decoder.decode(packet):  # noqa: B020
                self._pictured = time.monotonic()
        return arrived if packets else None

    def _run(self) -> None:
        is_http = self.camera.shown.startswith("http")
        hls = (
            HlsClient(self.camera.address, TIMEOUT_SECONDS, self._closed.is_set)
            if is_http
            else None
        )
        while not self._closed.is_set():
            try:
                with _connected(self.camera, hls) as container:
                    try:
                        self._receive(container)
                    finally:
                        with self._decoding:
                            self._stream = self._decoder = self._frame = None
                            self._packets = []
            except Exception as error:  # A thread's traceback would print the address.
                self._fault = _explain(error, self.camera)
                self._closed.wait(_SLOW_RETRY_SECONDS if self._fault[2] else RETRY_SECONDS)

    def _receive(self, container: Any) -> None:
        kind, is_file = container.format.name, self.camera.is_file
        ends = container.duration or kind == "jpeg_pipe"
        if ends and kind != "rtsp" and not is_file and (container.size or 0) > 0:
            raise InputError("is a file, not a live stream; download it first")
        stream = picture_stream(container)
        # A decoder that reorders shows a keyframe only some packets later.
        kept = 1 + _REORDERED_FRAMES * bool(stream.codec_context.has_b_frames)
        with self._decoding:
            self._stream, self._decoder = stream, Decoder(stream, threads=False)
            self._pictured, started = time.monotonic(), False
        packets = self._video_packets(container, stream)
        # These come in bursts, of which only the last frame would be seen.
        for packet in self._paced(packets, stream) if is_file or kind == "hls" else packets:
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
        if not (is_file and started):
            raise EOFError

    def _video_packets(self, container: Any, stream: Any) -> Iterator[Any]:
        # The next segment of HLS, which may start with sound, can be long in coming.
        patience = TIMEOUT_SECONDS * (6 if container.format.name == "hls" else 1)
        last = time.monotonic()
        while not self._closed.is_set():
            try:
                for packet in demux(container):
                    if self._closed.is_set():
                        return
                    if packet.stream.index == stream.index:
                        yield packet
                        last = time.monotonic()
                    # Sound that goes on alone keeps FFmpeg's own timeout from firing.
                    elif time.monotonic() - last > patience:
                        raise TimeoutError
                return
            except BlockingIOError:  # macOS's way to say that the next frame is not ready.
                if time.monotonic() - last > TIMEOUT_SECONDS:
                    raise TimeoutError from None
                time.sleep(0.005)

    def _paced(self, packets: Iterator[Any], stream: Any) -> Iterator[Any]:
        clock, began, first = Clock(stream), time.monotonic(), None
        for packet in packets:
            clock.stamp(packet)
            latest = clock.latest or 0
            first = latest if first is None else first
            yield packet
            due = began + float((latest + clock.step - first) * stream.time_base)
            self._closed.wait(due - time.monotonic())

    def _is_overdue(self) -> bool:
        return time.monotonic() - self._pictured > TIMEOUT_SECONDS


def read_cameras(
    cameras: Sequence[Camera], every: float = 1.0, duration: float | None = None
) -> Generator[LiveFrame, None, None]:
    """Yield each camera's newest frame in turn.

    Args:
        cameras: From `find_cameras`.
        every: The seconds between two frames of a camera, if they are taken that quickly.
        duration: End after so many seconds. The default is never.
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

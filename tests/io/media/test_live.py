"""Each test waits for what it expects; `PATIENCE` only ends one that would wait for ever."""

import errno
import threading
import time
from contextlib import closing, contextmanager

import av
import numpy as np
import pytest
from fixtures.media import ffmpeg, picture, save_video
from fixtures.stream import (
    folder_server,
    http_camera,
    jpeg,
    number_of,
    numbered,
    rtsp_camera,
    self_signed,
)

from mmdgcl.io.media import frame_status, live
from mmdgcl.io.media.addresses import find_cameras

PATIENCE = 60


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(live, "RETRY_SECONDS", 0.1)


def watching(*addresses):
    return closing(live.read_cameras(find_cameras(addresses), 0.02, PATIENCE))


def until(frames, status):
    return next(frame for frame in frames if frame.status == status)


@contextmanager
def camera_of(kind, folder):
    with rtsp_camera(folder) if kind == "rtsp" else http_camera() as feed:
        yield feed, feed.address + ("" if kind == "rtsp" else f"/{kind}")


@pytest.mark.parametrize("kind", ["mjpeg", "h264", "reordered", "rtsp"])
def test_a_slow_reader_skips_to_the_newest_frame_and_outlasts_a_break(kind, tmp_path):
    with camera_of(kind, tmp_path) as (feed, address), watching(address) as frames:
        first = number_of(until(frames, "ok").image)
        target = feed.sent + 45
        while feed.sent < target:
            time.sleep(0.01)
        # A queue would give the frame after the first.
        later = next(frames)
        assert later.status == "ok" and first + 25 < number_of(later.image) <= feed.sent
        assert later.clock.utcoffset() is not None

        feed.on = False
        gone = until(frames, "offline")
        assert gone.image is None and not gone.lasting and "hunter2" not in repr(gone)
        cut_at, feed.on = feed.sent, True
        assert number_of(until(frames, "ok").image) >= cut_at


def test_blank_frozen_and_damaged_frames_are_told_apart(monkeypatch):
    monkeypatch.setattr(frame_status, "FROZEN_SECONDS", 0.2)
    whole = jpeg(picture(64, 96))
    scenes = [
        ("blank", lambda index: np.full((64, 96, 3), (0, 0, 200), np.uint8)),
        ("frozen", lambda index: whole),
        ("undecodable", lambda index: whole[: len(whole) // 2]),
        ("ok", numbered),
        ("undecodable", lambda index: b"no picture" * 50),
    ]
    with http_camera() as feed, watching(f"{feed.address}/mjpeg") as frames:
        until(frames, "ok")
        for status, feed.scene in scenes:
            assert (until(frames, status).image is None) == (status == "undecodable")


def test_a_silent_camera_holds_up_no_other(monkeypatch):
    monkeypatch.setattr(live, "TIMEOUT_SECONDS", 2.0)
    release = threading.Event()

    def stalled(index):
        release.wait(PATIENCE)
        return numbered(index)

    with http_camera(stalled) as dead, http_camera() as alive:
        addresses = f"dead={dead.address}/mjpeg", f"alive={alive.address}/mjpeg"
        with watching(*addresses) as frames:
            assert until(frames, "ok").camera.name == "alive"
            silent = next(frame for frame in frames if frame.camera.name == "dead")
            assert (silent.status, silent.lasting) == ("offline", False)
            release.set()
            assert any(frame.camera.name == "dead" and frame.status == "ok" for frame in frames)


def test_a_camera_with_few_keyframes_is_decoded_as_it_comes(monkeypatch):
    monkeypatch.setattr(live, "_MAX_PACKETS", 2)
    with http_camera() as feed, watching(f"{feed.address}/h264") as frames:
        numbers = [number_of(until(frames, "ok").image) for _ in range(12)]
    assert numbers == sorted(set(numbers))


def test_a_file_is_no_camera(tmp_path):
    with http_camera() as feed:
        video = save_video(tmp_path / "a.mkv", [picture()] * 5).read_bytes()
        for feed.file in (video, jpeg(picture())):
            with watching(f"{feed.address}/file") as frames:
                frame = next(frames)
            assert frame.lasting and "download it first" in frame.problem


def test_a_webcam_is_read_as_a_device_of_raw_frames(monkeypatch):
    """A pipe of YUYV frames stands in for the device."""
    opened, real_open = [], av.open

    class Device:
        def read(self, size):
            time.sleep(0.01)
            return (bytes(range(192)) * 64)[:size]

    def pattern(device, format, **settings):
        opened.append((device, format))
        options = {"video_size": "96x64", "pixel_format": "yuyv422"}
        return real_open(Device(), format="rawvideo", options=options)

    monkeypatch.setattr(live.sys, "platform", "linux")
    monkeypatch.setattr(av, "open", pattern)
    with watching("webcam:2") as frames:
        frame = until(frames, "ok")
    assert (frame.camera.name, frame.image.shape) == ("webcam-2", (64, 96, 3))
    assert opened == [("/dev/video2", "v4l2")]


def test_a_webcam_that_has_no_frame_ready_is_not_offline(tmp_path, monkeypatch):
    """On macOS, reading fails with EAGAIN between frames."""
    path, opened = save_video(tmp_path / "a.avi", [*map(numbered, range(50))], "mjpeg"), []

    class Device:
        def __init__(self, camera):
            self.container = av.open(str(path))
            self.duration = None
            opened.append(self)

        def __getattr__(self, name):
            return getattr(self.container, name)

        def __enter__(self):
            return self

        def __exit__(self, *error):
            self.container.close()

        def demux(self):
            time.sleep(0.03)
            yield next(self.container.demux())
            raise av.error.BlockingIOError(errno.EAGAIN, "Resource temporarily unavailable")

    monkeypatch.setattr(live, "_open", Device)
    with watching("webcam:0") as frames:
        assert [next(frames).status for _ in range(3)] == ["ok"] * 3 and len(opened) == 1


def test_a_video_file_stands_in_for_a_camera(tmp_path):
    path = save_video(tmp_path / "hall.mp4", [*map(numbered, range(20))], rate=20)
    began, numbers = time.monotonic(), [-1]
    with watching(f"loop:{path}") as frames:
        for frame in frames:
            assert (frame.status, frame.camera.name) == ("ok", "hall")
            numbers.append(number_of(frame.image))
            if numbers[-1] < numbers[-2]:
                break
    assert numbers[-1] < numbers[-2] and time.monotonic() - began >= 1


def test_a_file_that_is_no_video_is_a_wrong_setting(tmp_path):
    (tmp_path / "a.mp4").write_text("no video")
    with watching(str(tmp_path / "a.mp4")) as frames:
        assert next(frames).lasting


def segments(folder, *options):
    """Cut three segments of 2 s, and give a function that lists the first few as live."""
    clip = save_video(folder / "clip.mp4", [*map(numbered, range(60))])
    cut = ["-g", 20, "-sc_threshold", 0, "-hls_time", 2, *options]
    ffmpeg("-i", clip, *cut, folder / "all.m3u8")
    head, *entries = (
        (folder / "all.m3u8").read_text().replace("#EXT-X-ENDLIST\n", "").split("#EXTINF")
    )

    def publish(number, base=""):
        listed = [entry.replace("\nall", f"\n{base}all") for entry in entries[:number]]
        (folder / "next").write_text("#EXTINF".join([head, *listed]))
        (folder / "next").replace(folder / "live.m3u8")

    publish(1)
    return publish


def test_hls_is_played_evenly_and_is_offline_only_when_segments_stop(tmp_path, monkeypatch):
    monkeypatch.setattr(live, "TIMEOUT_SECONDS", 1.0)
    publish, numbers = segments(tmp_path), set()
    with folder_server(tmp_path) as server, watching(f"{server.address}/live.m3u8") as frames:
        # The next segment is later than the timeout, but not for its length.
        late = threading.Timer(3.5, publish, [3])
        late.start()
        while (frame := next(frames)).status == "ok":
            numbers.add(number_of(frame.image))
        assert frame.status == "offline" and max(numbers) > 50 and len(numbers) > 6
        # Connecting again must not pass the last segment off as the present.
        assert {next(frames).status for _ in range(3)} == {"offline"}


@pytest.mark.parametrize("kind", ["ts", "fmp4", "encrypted"])
def test_hls_behind_a_password_and_a_redirect(tmp_path, kind):
    (tmp_path / "key").write_bytes(bytes(range(16)))
    (tmp_path / "key_info").write_text(f"key\n{tmp_path / 'key'}\n")
    options = {
        "ts": [],
        "fmp4": ["-hls_segment_type", "fmp4"],
        "encrypted": ["-hls_key_info_file", tmp_path / "key_info"],
    }
    segments(tmp_path, *options[kind])(3)
    with folder_server(tmp_path, locked=True) as server:
        with watching(f"{server.address}/moved/live") as frames:
            frame = next(frames)
        assert frame.status == "ok" and number_of(frame.image) >= 40
        with watching(f"{server.address.replace('hunter2', 'wrong')}/live.m3u8") as frames:
            frame = next(frames)
        assert frame.lasting and "password" in frame.problem
        with watching(f"{server.address}/all.m3u8") as frames:
            assert "download it first" in next(frames).problem


def test_the_certificates_of_hls_segments_are_checked(tmp_path, monkeypatch):
    trusted, other = self_signed(tmp_path / "trusted"), self_signed(tmp_path / "other")
    monkeypatch.setenv("SSL_CERT_FILE", str(trusted[0]))
    with folder_server(tmp_path, trusted, True) as lists, folder_server(tmp_path, other) as videos:
        segments(tmp_path)(3, base=f"{videos.address}/")
        with watching(f"{lists.address}/live.m3u8") as frames:
            assert "SSL_CERT_FILE" in next(frames).problem and not videos.requests
        monkeypatch.setenv("SSL_CERT_FILE", str(both := tmp_path / "both.pem"))
        both.write_text(trusted[0].read_text() + other[0].read_text())
        with watching(f"{lists.address}/live.m3u8") as frames:
            assert next(frames).status == "ok"
    assert {login for _, login in videos.requests} == {None}


def test_rtsps_is_refused_where_its_certificate_cannot_be_checked(monkeypatch):
    monkeypatch.setitem(av.library_versions, "libavformat", (61, 7, 100))
    with http_camera() as feed, watching(f"rtsps://{feed.host}/cam") as frames:
        frame = next(frames)
    assert frame.lasting and "pip install --upgrade" in frame.problem


@pytest.mark.skipif(av.library_versions["libavformat"] < (62, 3), reason="needs FFmpeg 8")
def test_the_certificate_of_rtsps_is_checked(tmp_path, monkeypatch):
    certificate = self_signed(tmp_path / "camera")
    with rtsp_camera(tmp_path, certificate) as feed, watching(feed.address) as frames:
        while feed.sent < 20:
            assert next(frames).status == "offline"
        assert "SSL_CERT_FILE" in next(frames).problem
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate[0]))
        assert until(frames, "ok").image is not None

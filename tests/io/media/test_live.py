"""Each test waits for what it expects; `PATIENCE` only ends one that would wait for ever."""

import threading
import time
from contextlib import closing, contextmanager

import av
import numpy as np
import pytest
from fixtures.media import picture, save_video
from fixtures.stream import http_camera, jpeg, number_of, numbered, rtsp_camera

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

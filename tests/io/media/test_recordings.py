"""Recordings as cameras leave them. Each frame shows its own number, which is the ground truth."""

from fractions import Fraction

import av
import numpy as np
import pytest
from fixtures.media import difference, ffmpeg, picture, save_video
from fixtures.stream import number_of, numbered
from hypothesis import given, settings
from hypothesis import strategies as st

from mmdgcl.errors import InputError
from mmdgcl.io.media import decoding, recording
from mmdgcl.io.media.sources import find_sources, read_frames
from mmdgcl.io.media.video import DamagedVideoError, Sampling, read_video


def record(path, numbers, codec="h264", start=0, b_frames=0, open_gop=0, muxer=None, **options):
    """Ten frames a second, with a keyframe each second."""
    fixed = f"keyint=10:min-keyint=10:scenecut=0:bframes={b_frames}:b-adapt=0:open-gop={open_gop}"
    tuning = {"g": "10", "x264-params": fixed, "x265-params": f"{fixed}:log-level=none:pools=none"}
    with av.open(str(path), "w", muxer, container_options=options) as container:
        stream = container.add_stream(codec, rate=10, options=tuning)
        stream.height, stream.width = 64, 96
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for index, number in enumerate(numbers):
            image = numbered(number)
            image[16:] = picture(48, 96, number)
            frame = av.VideoFrame.from_ndarray(image, format="rgb24")
            frame.pts, frame.time_base = 10 * start + index, Fraction(1, 10)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def read(path, every=1):
    frames, error = [], None
    try:
        frames.extend(read_video(path, every))
    except DamagedVideoError as caught:
        error = str(caught)
    return frames, error


def assert_true_to_their_numbers(frames):
    for frame in frames:
        assert (number_of(frame.image), frame.time) == (
            frame.index,
            pytest.approx(frame.index / 10),
        )
        assert difference(frame.image[20:], picture(48, 96, frame.index)[4:]) < 14


def place_of(path, index):
    with av.open(str(path)) as container:
        packet = [packet for packet in container.demux() if packet.size][index]
        return packet.pos, packet.size


@pytest.mark.parametrize("b_frames", [0, 2])
@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", "h264"), ("a.mp4", "hevc"), ("a.mkv", "h264"), ("a.ts", "h264"), ("a.ts", "hevc")],
)
def test_reading_goes_on_from_the_keyframe_after_damage(tmp_path, name, codec, b_frames):
    path = record(tmp_path / name, range(50), codec, b_frames=b_frames)
    data, (at, size) = bytearray(path.read_bytes()), place_of(path, 14)
    if name == "a.ts":
        del data[at : at + 188]
    else:
        data[at + 4 * (name == "a.mkv") : at + size] = b"\xff" * (size - 4 * (name == "a.mkv"))
    path.write_bytes(data)
    frames, error = read(path)
    assert_true_to_their_numbers(frames)
    assert {*range(10), *range(20, 50)} <= {frame.index for frame in frames}
    assert f"{name}: damaged from 1." in error and " to 2.0 s; the rest was read" in error


def test_a_damaged_first_keyframe_does_not_move_the_times(tmp_path):
    path = record(tmp_path / "a.mp4", range(30))
    data, (at, size) = bytearray(path.read_bytes()), place_of(path, 0)
    data[at : at + size] = b"\xff" * size
    path.write_bytes(data)
    frames, error = read(path)
    assert_true_to_their_numbers(frames)
    assert len(frames) == 20 and "from 0.0 s to 1.0 s" in error


def test_a_hole_that_ffmpeg_steps_over_is_named(tmp_path):
    path = record(tmp_path / "a.mkv", range(50), cluster_time_limit="900")
    data, (at, _) = bytearray(path.read_bytes()), place_of(path, 14)
    data[at - 8 : at + 60] = bytes(68)
    path.write_bytes(data)
    frames, error = read(path)
    assert all(frame.time == pytest.approx(number_of(frame.image) / 10) for frame in frames)
    assert frames[-1].time == pytest.approx(4.9) and "damaged from 1." in error


@pytest.mark.parametrize("b_frames", [0, 2])
@pytest.mark.parametrize("starts", [(0, 0), (600, 0), (0, 5000), (90000, 7)])
def test_time_runs_on_where_joined_recordings_restart_their_clock(tmp_path, starts, b_frames):
    parts = [
        record(tmp_path / "part.ts", range(first, first + 30), start=start, b_frames=b_frames)
        .read_bytes()
        for first, start in zip((0, 30), starts, strict=True)
    ]  # fmt: skip
    (tmp_path / "a.ts").write_bytes(b"".join(parts))
    frames, _ = read(tmp_path / "a.ts")
    assert_true_to_their_numbers(frames)
    assert {*range(25), *range(30, 60)} <= {frame.index for frame in frames}


def test_a_joined_part_in_another_stream_is_not_dropped_in_silence(tmp_path):
    parts = [
        record(tmp_path / "part.ts", range(80), mpegts_start_pid=pid).read_bytes()
        for pid in ("256", "300")
    ]
    (tmp_path / "a.ts").write_bytes(b"".join(parts))
    assert "another video stream was not read" in read(tmp_path / "a.ts")[1]


@pytest.mark.parametrize("b_frames", [0, 2])
@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.h264", "h264"), ("a.264", "h264"), ("a.H265", "hevc"), ("a.dav", "h264"), ("a", "h264")],
)
def test_raw_streams_are_videos(tmp_path, name, codec, b_frames):
    path = record(tmp_path / name, range(25), codec, b_frames=b_frames, muxer=codec)
    frames = list(read_frames(find_sources(tmp_path if path.suffix else path)))
    assert len(frames) == 25
    assert_true_to_their_numbers(frames)


def test_a_dahua_recording(tmp_path):
    with av.open(str(record(tmp_path / "a.h264", range(25)))) as raw:
        packets = [(bytes(packet), packet.is_keyframe) for packet in raw.demux() if packet.size]
    with open(tmp_path / "a.dav", "wb") as file:
        for index, (data, key) in enumerate(packets):
            # The size in eighths, then the codec (2 is H.264) and the frame rate.
            extension = bytes([0x80, 0, 12, 8, 0x81, 0, 2, 10])
            length = (24 + len(extension) + len(data) + 8).to_bytes(4, "little")
            date = 25 << 26 | 1 << 22 | 1 << 17 | index // 10
            file.write(b"DHAV" + bytes([0xFD if key else 0xFC, 0, 0, 0]))
            file.write(index.to_bytes(4, "little") + length + date.to_bytes(4, "little"))
            file.write((100 * index).to_bytes(2, "little") + bytes([len(extension), 0]))
            file.write(extension + data + b"dhav" + length)
    frames, error = read(tmp_path / "a.dav")
    assert len(frames) == 25 and not error
    assert_true_to_their_numbers(frames)


def test_sound_that_starts_late(tmp_path):
    picture_input = ["-f", "lavfi", "-i", "testsrc=s=96x64:r=25:d=30"]
    sound_input = ["-itsoffset", 15, "-f", "lavfi", "-i", "sine=d=1"]
    ffmpeg(*picture_input, *sound_input, "-q:v", 1, "-g", 1, path := tmp_path / "a.mpg")
    assert [frame.time for frame in read_video(path, "10s")] == pytest.approx([0, 10, 20])


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize("signs", [(1, 1), (1, -1), (-1, 1), (-1, -1)])
def test_all_eight_orientations_match_ffmpegs_picture(tmp_path, turned, signs):
    path = save_video(tmp_path / "a.mp4", [picture()] * 2)
    first, second = signs
    identity, matrix = (
        (np.array([*top, 0, 0, 1 << 14]) << 16).astype(">i4").tobytes()
        for top in (
            [1, 0, 0, 0, 1, 0],
            [0, first, 0, second, 0, 0] if turned else [first, 0, 0, 0, second, 0],
        )
    )
    before, _, after = path.read_bytes().rpartition(identity)
    path.write_bytes(before + matrix + after)
    shown = ffmpeg("-i", path, "-frames:v", 1, "-f", "rawvideo", "-pix_fmt", "rgb24", "-")
    expected = np.frombuffer(shown, np.uint8).reshape((64, 48, 3) if turned else (48, 64, 3))
    assert difference(next(read_video(path)).image, expected) < 3


@pytest.mark.parametrize(
    ("name", "codec", "b_frames", "open_gop"),
    [
        ("a.mp4", "h264", 0, 0),
        ("a.mp4", "h264", 3, 1),
        ("a.mkv", "hevc", 3, 1),
        ("a.ts", "h264", 2, 0),
        ("a.avi", "mjpeg", 0, 0),
        ("a.avi", "h264", 2, 0),
        ("a.h264", "h264", 0, 0),
    ],
)
def test_sampling_skips_decoding_but_takes_the_same_frames(
    tmp_path, monkeypatch, name, codec, b_frames, open_gop
):
    path = record(tmp_path / name, range(300), codec, b_frames=b_frames, open_gop=open_gop)
    whole = list(read_video(path))
    assert_true_to_their_numbers(whole)
    decoded, decode = [], decoding.Decoder._frames
    monkeypatch.setattr(recording, "SKIP_FROM_SECONDS", 0)
    monkeypatch.setattr(decoding.Decoder, "_frames", lambda *a: decoded.append(1) or decode(*a))
    for every, step in [(7, 7), (29, 29), (30, 30), ("1.9s", 19), ("4.8s", 48), ("15s", 150)]:
        decoded.clear()
        frames = list(read_video(path, every))
        assert [(f.index, f.time) for f in frames] == [(f.index, f.time) for f in whole[::step]]
        assert all((frame.image == whole[frame.index].image).all() for frame in frames)
    # An AVI does not say in which order its frames are shown, so all must be decoded.
    assert len(decoded) < 80 or (name, codec) == ("a.avi", "h264")


@pytest.mark.parametrize(("every", "seconds"), [("5m", 300), ("1.5 min", 90), ("1H", 3600)])
def test_sampling_in_minutes_and_hours(every, seconds):
    assert Sampling.parse(every).seconds == seconds


@pytest.fixture(scope="module")
def transport_stream(tmp_path_factory):
    return record(tmp_path_factory.mktemp("ts") / "a.ts", range(40), b_frames=2)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.floats(0, 1), st.integers(1, 900), st.binary(max_size=40)), max_size=4)
)
def test_time_and_index_only_go_forward_whatever_the_damage(transport_stream, holes):
    data = bytearray(transport_stream.read_bytes())
    for place, size, filling in holes:
        data[int(place * len(data)) : int(place * len(data)) + size] = filling
    frames = [f for f in read_frames(find_sources(data)) if not isinstance(f, InputError)]
    assert (np.diff([frame.time for frame in frames]) > 0).all()
    assert (np.diff([frame.index for frame in frames]) > 0).all()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mkv", "-c:a flac"),
        ("a.flv", "-c:v libx264 -c:a aac"),
        ("a.webm", "-c:v libvpx -pix_fmt yuva420p -auto-alt-ref 0"),
        ("a.ts", "-c:v libx264"),
        ("a.mp4", ""),
    ],
)
def test_a_recording_that_pauses_is_not_damaged(tmp_path, name, options):
    inputs = ["-f", "lavfi", "-i", "testsrc=s=96x64:r=10:d=6", "-f", "lavfi", "-i", "sine=d=6"]
    pauses = ["-vf", r"select=lt(mod(n\,20)\,7),format=rgba,noise=alls=40:allf=t", "-vsync", "vfr"]
    ffmpeg(*inputs, *pauses, "-pix_fmt", "yuv420p", *options.split(), path := tmp_path / name)
    expected = [n / 10 for n in range(60) if n % 20 < 7]
    assert [frame.time for frame in read_video(path)] == pytest.approx(expected, abs=0.01)

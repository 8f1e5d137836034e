import av
import numpy as np
import pytest
from fixtures.media import difference, picture, save_video

from mmdgcl.errors import InputError
from mmdgcl.io.media.video import Sampling, read_video, write_video

IMAGES = [picture(seed=seed) for seed in range(30)]
KINDS = [
    ("a.mp4", "h264", {"movflags": "faststart"}),
    ("a.MOV", "h264", {}),
    ("a.mkv", "h264", {}),
    ("a.avi", "mjpeg", {}),
    ("a.avi", "h264", {}),
    ("a.flv", "h264", {}),
    ("a.wmv", "wmv2", {}),
    ("a.ts", "h264", {}),
]


@pytest.mark.parametrize(("name", "codec", "options"), KINDS)
def test_every_frame_comes_with_its_time(tmp_path, name, codec, options):
    frames = list(read_video(save_video(tmp_path / name, IMAGES, codec, **options)))
    assert [frame.index for frame in frames] == list(range(30))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(30) / 10)
    assert all(difference(f.image, image) < 12 for f, image in zip(frames, IMAGES, strict=True))


@pytest.mark.parametrize(
    ("every", "indices"),
    [(12, [0, 12, 24]), ("1s", [0, 10, 20]), ("0.75s", [0, 8, 15, 23]), ("0.1s", list(range(30)))],
)
def test_sampling(tmp_path, every, indices):
    path = save_video(tmp_path / "a.mp4", IMAGES)
    assert [frame.index for frame in read_video(path, every)] == indices


@pytest.mark.parametrize("every", [0, -1, 1.5, "0s", "nans", "infs", "often"])
def test_bad_sampling(every):
    with pytest.raises(InputError, match="give frames"):
        Sampling.parse(every)


@pytest.mark.parametrize(("name", "codec", "options"), KINDS)
@pytest.mark.parametrize("kept", [0, 0.503, 0.803])
def test_a_file_that_ends_early_is_an_error(tmp_path, name, codec, options, kept):
    images = [picture(192, 256, seed) for seed in range(30)]
    path = save_video(tmp_path / name, images, codec, **options)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=rf"{name}: .*again"):
        list(read_video(path))


@pytest.mark.parametrize(("name", "codec", "options"), [KINDS[0], KINDS[3]])
@pytest.mark.parametrize("lost", [4, 10])
def test_a_cut_between_two_frames_is_an_error(tmp_path, name, codec, options, lost):
    path = save_video(tmp_path / name, IMAGES, codec, **options)
    with av.open(str(path)) as container:
        ends = [packet.pos + packet.size for packet in container.demux() if packet.size]
    path.write_bytes(path.read_bytes()[: ends[-1 - lost]])
    with pytest.raises(InputError, match="again"):
        list(read_video(path))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_sound_that_outlasts_the_picture_is_no_error(tmp_path, name):
    assert len(list(read_video(save_video(tmp_path / name, IMAGES, sound_seconds=6)))) == 30


def test_a_phone_video_comes_out_upright(tmp_path):
    # A phone held upright stores frames turned left, and this matrix in the track's header.
    path = save_video(tmp_path / "a.mp4", [np.rot90(IMAGES[0]).copy()] * 2)
    identity, quarter = (
        np.array([*top, 0, 0, 1 << 14], ">i4") * (1 << 16)
        for top in ([1, 0, 0, 0, 1, 0], [0, 1, 0, -1, 0, 0])
    )
    before, _, after = path.read_bytes().rpartition(identity.astype(">i4").tobytes())
    path.write_bytes(before + quarter.astype(">i4").tobytes() + after)
    assert difference(next(read_video(path)).image, IMAGES[0]) < 8


def test_wide_pixels_are_made_square(tmp_path):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = 2

    path = save_video(tmp_path / "a.mp4", IMAGES[:2], prepare=widen)
    assert next(read_video(path)).image.shape == (48, 128, 3)


def test_a_playlist_opens_no_other_file(tmp_path):
    save_video(tmp_path / "other.mp4", IMAGES)
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(InputError, match="not a video"):
        list(read_video(tmp_path / "list.mp4"))


def test_written_frames_keep_their_times(tmp_path):
    path, times = tmp_path / "12:30 人%d.mp4", [0, 0.5, 2, 2.04]
    with write_video(path) as add:
        for seed, time in enumerate(times):
            add(picture(47, 63, seed), time)
    frames = list(read_video(path))
    assert [frame.time for frame in frames] == pytest.approx(times)
    assert difference(frames[3].image[:47, :63], picture(47, 63, 3)) < 8
    assert list(tmp_path.iterdir()) == [path]

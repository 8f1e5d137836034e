import io
import os
import sqlite3
import threading
from pathlib import PureWindowsPath

import numpy as np
import pytest
from fixtures.media import picture, save_photo, save_video
from PIL import Image

from mmdgcl.errors import InputError
from mmdgcl.io.folders import Skipped
from mmdgcl.io.media import images
from mmdgcl.io.media.outputs import OutputFolder
from mmdgcl.io.media.sources import find_sources, iter_sources, name_below, read_frames
from mmdgcl.io.media.video import read_video


@pytest.fixture
def tree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ["in/a/10.jpg", "in/a/2.JPG", "in/a/2.png", "in/b/2.JPG", "in/b/[x].png"]:
        save_photo(tmp_path / name)
    for name in ["in/notes.txt", "in/a/._2.JPG", "in/a/2.png.overlay.jpg"]:
        (tmp_path / name).write_text("not input")
    (tmp_path / "in/b/loop").symlink_to(tmp_path / "in")
    return tmp_path


def names(inputs):
    return [source.name.as_posix() for source in find_sources(inputs)]


def test_folders_and_globs_give_the_photos_in_natural_order(tree):
    assert names("in") == ["a/2.JPG", "a/2.png", "a/10.jpg", "b/2.JPG", "b/[x].png"]
    assert names("in/a/*") == ["2.JPG", "2.png", "10.jpg"]
    assert names("in/*/2.JPG") == names([tree / "in/a/2.JPG", "in/b/2.JPG"])
    assert names("in/*/2.JPG") == ["a/2.JPG", "b/2.JPG"]
    assert names("in/b/[x].png") == ["[x].png"]


def test_outputs_stay_apart_and_spare_the_inputs(tree):
    sources = find_sources("in")
    paths = {OutputFolder("out", sources).path(source, "points.csv") for source in sources}
    assert len(paths) == 5 and all(path.parts[0] == "out" for path in paths)
    sources = find_sources(["in/a/2.png", "in/a/2.png.overlay.jpg"])
    with pytest.raises(InputError, match="overwritten"):
        OutputFolder(tree / "in/a", sources).path(sources[0], "overlay.jpg")


def test_faults_arrive_in_place_and_the_stream_goes_on(tree):
    (tree / "empty").mkdir()
    save_video(tree / "v.mp4", [picture()] * 3)
    inputs = ["gone.jpg", "in/notes.txt", "empty", "*.heic", np.zeros(3), "v.mp4", "in/a/2.png"]
    items = list(read_frames(find_sources(inputs), every=2))
    assert all(isinstance(item, InputError) for item in items[:5])
    assert [str(item).split(":")[0] for item in items[:5]] == [*inputs[:4], "array-4"]
    assert [(str(item.source), item.index) for item in items[5:]] == [
        ("v.mp4", 0),
        ("v.mp4", 2),
        ("in/a/2.png", None),
    ]


def test_an_array_is_one_input_and_a_batch_is_several():
    image = picture()
    assert len(find_sources(image)) == len(find_sources(Image.fromarray(image))) == 1
    assert len(find_sources(np.stack([image] * 3))) == 3
    assert find_sources([]) == []


def test_decoding_stays_one_frame_ahead_and_stops_with_its_reader():
    decoded = []

    class Lazy:
        def __array__(self, dtype=None, copy=None):
            decoded.append(threading.current_thread())
            return picture()

    frames = read_frames(find_sources([Lazy() for _ in range(20)]))
    next(frames)
    frames.close()
    assert len(decoded) == 2
    assert not decoded[0].is_alive()


def test_a_glob_takes_subfolders_and_survives_a_loop(tree):
    save_photo(tree / "in/top.png")
    (tree / "in/a/loop").symlink_to(tree / "in")
    assert names("in/**") == names("in") and len(names("in")) == 6
    assert names("in/**/*.png") == ["a/2.png", "b/[x].png", "top.png"]
    (tree / "in/a/loop").unlink()
    (tree / "in/b/loop").unlink()
    assert names("in/*") == names("in/**/*") == names("in")


@pytest.mark.parametrize("pattern", ["in", "in/*", "in/**"])
def test_what_is_left_out_is_tallied(tree, pattern):
    (tree / "in/b/loop").unlink()
    find_sources(pattern, skipped := Skipped())
    assert skipped.counts == {"hidden": 1, "of an unknown file type": 1, "drawn by mmdgcl": 1}
    assert skipped.summary().startswith("Skipped 3 inputs: ")
    assert f"1 of an unknown file type (in{os.sep}notes.txt)" in skipped.summary()
    assert Skipped().summary() == "Skipped 0 inputs."


@pytest.mark.parametrize("pattern", ["in", "in/*", "in/**/*.JPG", "in/*/2.JPG", "in/*/*.JPG"])
def test_an_unreadable_folder_is_an_error(tree, pattern):
    tree.chmod(0o755)
    (tree / "in/b").chmod(0)
    user = os.geteuid()
    os.seteuid(user or 65534)  # Root can read any folder.
    try:
        sources = find_sources(pattern)
    finally:
        os.seteuid(user)
        (tree / "in/b").chmod(0o700)
    assert str(sources[0].error) == "in/b: Permission denied; check its permissions"
    assert "in/a/2.JPG" in [source.path for source in sources]


def test_inputs_on_two_drives_keep_their_drives():
    paths = [PureWindowsPath(path) for path in ("C:/in/a.jpg", "D:/in/a.jpg", "//nas/cam/a.jpg")]
    found = [name_below(path, 0).as_posix() for path in paths]
    assert found == ["C/in/a.jpg", "D/in/a.jpg", "nas-cam/a.jpg"]


class Pipe:
    def __init__(self, data):
        self.read = io.BytesIO(data).read


@pytest.mark.parametrize("wrap", [bytes, bytearray, memoryview, io.BytesIO, Pipe])
def test_encoded_photos_and_videos_are_read_as_their_files_are(tmp_path, wrap):
    photo = save_photo(tmp_path / "a.png", orientation=6).read_bytes()
    video = save_video(tmp_path / "a.mp4", [picture()] * 3).read_bytes()
    (frame,) = read_frames(find_sources(wrap(photo)))
    assert (frame.image == picture()).all()
    *frames, junk, empty = read_frames(find_sources([wrap(video), wrap(b"junk" * 9), wrap(b"")]))
    assert [frame.index for frame in frames] == [0, 1, 2]
    assert "-1: not a" in str(junk) and "-2: " in str(empty)


def test_open_files_keep_the_limits_and_stay_open(tmp_path, monkeypatch):
    path = save_photo(tmp_path / "a.png")
    monkeypatch.setattr(images, "MAX_PIXELS", 100)
    with open(path, "rb") as binary, open(path, encoding="latin-1") as text:
        large, wrong = read_frames(find_sources([binary, text]))
        assert not binary.closed
    assert "file-0: the picture is over the limit" in str(large) and "mode 'rb'" in str(wrong)


def test_a_generator_is_read_on_demand_in_the_callers_thread():
    taken, buffer, database = [], picture(), sqlite3.connect(":memory:")

    def endless():
        while True:
            taken.append(database.execute("select 1"))
            buffer[:] = len(taken)
            yield buffer

    frames = read_frames(iter_sources(endless()))
    assert [next(frames).image.max() for _ in range(3)] == [1, 2, 3] and len(taken) == 3
    database.close()


def test_an_interrupted_overlay_plays(tree):
    (source,) = find_sources(save_video(tree / "v.mp4", [picture()] * 9))
    with pytest.raises(KeyboardInterrupt), OutputFolder("out").overlays(source) as add:
        for frame in read_frames([source]):
            add(frame, frame.image)
            if frame.index == 4:
                raise KeyboardInterrupt
    assert len(list(read_video("out/v.mp4.overlay.mp4"))) == 5

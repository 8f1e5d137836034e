import threading

import numpy as np
import pytest
from fixtures.media import picture, save_photo, save_video
from PIL import Image

from mmdgcl.errors import InputError
from mmdgcl.io.media.outputs import OutputFolder
from mmdgcl.io.media.sources import find_sources, read_frames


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

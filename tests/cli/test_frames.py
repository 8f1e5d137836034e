import json
import os
import shutil
import stat
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from fixtures.media import difference, picture, save_photo, save_video
from fixtures.stream import http_camera
from fixtures.zone import ZONES, save_labelme, shape

from mmdgcl.cli.main import main
from mmdgcl.datasets.own_points import PointsDataset
from mmdgcl.datasets.transforms.formatting import DensityTarget, LoadScene
from mmdgcl.experiments.site import frames as export
from mmdgcl.functional.variety import VariedPool
from mmdgcl.io.folders import Skipped
from mmdgcl.io.media.images import read_image
from mmdgcl.io.media.sources import find_sources
from mmdgcl.io.points.folder import scan_point_folder
from mmdgcl.io.points.labelme import write_predictions


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def edit(path, change):
    content = json.loads(Path(path).read_text())
    change(content)
    Path(path).write_text(json.dumps(content))


def test_the_pool_keeps_one_of_each_kind():
    pool = VariedPool(3)
    for value in [0, 0.1, 0.2, 0.3, 50, 0.4, 50.1, 0.5, 20, 0.6]:
        pool.add(value, np.array([value]))
    assert sorted(map(round, pool.items)) == [0, 20, 50]


def test_a_videos_rare_scenes_are_exported_and_corrections_are_never_overwritten(capsys):
    seeds = [0] * 9 + [1] + [0] * 5 + [2] + [0] * 4
    scenes = [picture(64, 96, seed) + 5 * (index % 3) for index, seed in enumerate(seeds)]
    save_video(Path("clip.mp4"), [0 * scenes[0], *scenes], rate=1)
    command = ["frames", "north=clip.mp4", "--number", "3", "--zones", str(ZONES), "--full-size"]
    assert main(command) == 0
    paths = sorted(Path("frames/north").glob("*.jpg"))
    indices = [int(path.stem[-7:]) - 1 for path in paths]
    assert sorted(seeds[index] for index in indices) == [0, 1, 2]
    assert difference(read_image(paths[0]), scenes[indices[0]]) < 4

    labels = paths[0].with_suffix(".json")
    *heads, masked = json.loads(labels.read_text())["shapes"]
    assert (masked["label"], masked["points"][2]) == ("ignore", [24, 16])
    edit(labels, lambda content: content["shapes"].append(shape("head", [[50, 50]], "point")))
    assert main(command) == 0
    assert "0 frames in frames/north; 3 more were there" in capsys.readouterr().out
    assert len(scan_point_folder("frames").points[paths[0]]) == len(heads) + 1


def test_ctrl_c_saves_a_cameras_frames(monkeypatch, capfd):
    read = export.read_cameras

    def interrupted(*args):
        frames = read(*args)
        for _ in range(4):
            yield next(frames)
        frames.close()
        raise KeyboardInterrupt

    monkeypatch.setattr(export, "read_cameras", interrupted)
    with http_camera() as feed:
        options = ["--number", "2", "--every", "0.05s", "--full-size"]
        assert main(["frames", f"{feed.address}/mjpeg", *options]) == 0
    written = list(Path("frames", feed.host.replace(":", "-")).iterdir())
    assert sorted(path.suffix for path in written) == [".jpg", ".jpg", ".json", ".json"]
    texts = [*capfd.readouterr(), *(path.read_text("latin-1") for path in written)]
    assert "hunter2" not in "".join(texts)


def crowd(people, seed):
    """A textured floor with white squares for people, each in a cell of its own."""
    image = picture(96, 128) // 2
    for cell in np.random.default_rng(seed).permutation(12 * 16)[:people]:
        top, left = 8 * (cell // 16), 8 * (cell % 16)
        image[top : top + 4, left : left + 4] = 255
    return image


def count_squares(image):
    return SimpleNamespace(points=lambda: np.argwhere(image[2::8, 2::8, 1] > 180)[:, ::-1] * 8.0)


def exported(camera="north"):
    paths = sorted(Path("frames", camera).glob("*.json"))
    return [len(json.loads(path.read_text())["shapes"]) for path in paths]


def test_quiet_frames_are_picked_as_well_as_busy_ones_without_counting_all():
    counted = []
    frames = export.FrameExport(
        lambda image: counted.append(1) or count_squares(image), "frames", 6
    )
    day = [*range(80, 90)] * 40 + [2, 1, 3, 2] + [*range(4, 80, 2)] + [*range(80, 90)] * 20
    for moment, people in enumerate(day):
        frames.offer("north", f"{moment:04d}", crowd(people, moment))
        assert len(exported()) == min(moment + 1, 6)  # At every moment, as after `kill -9`.
    counts = sorted(exported())
    assert counts[0] <= 2 and counts[-1] >= 88 and np.diff(counts).max() < 30
    assert len(counted) < 0.7 * len(day)


def test_a_frame_that_is_corrected_during_the_watch_stays():
    frames = export.FrameExport(count_squares, "frames", 2)
    for people in (10, 11):
        frames.offer("north", f"{people}", crowd(people, people))
    for people in (10, 11):
        edit(f"frames/north/{people}.json", lambda content: content["flags"].update(checked=True))
    for people in (1, 90):
        frames.offer("north", f"{people}", crowd(people, people))
    assert sorted(exported()) == [1, 10, 11, 90] and frames.tallies["north"].saved == 4
    assert {stat.S_IMODE(path.stat().st_mode) for path in Path("frames").rglob("9*")} == {0o600}
    assert stat.S_IMODE(Path("frames/north").stat().st_mode) == 0o700


def read(*inputs):
    frames = export.FrameExport(count_squares, "frames", 9)
    assert not any(error for *_, error in frames.read(find_sources(inputs), 1, Skipped()))
    return frames.tallies


def test_recordings_of_one_name_are_all_kept_in_the_order_of_time():
    for people, day in [(5, 5), (1, 1)]:
        save_video(Path("clip.mp4"), [crowd(people, 0)])
        os.utime("clip.mp4", (0, 1735689600 + 86400 * day))  # January 2025
        assert read("north=clip.mp4")["north"].saved == 1
    os.utime("clip.mp4")
    assert read("north=clip.mp4")["north"].already_there == 1

    def tag(stream):
        stream.container.metadata["creation_time"] = "2025-01-04T00:00:00Z"

    save_video(Path("a.mp4"), [crowd(3, 0)], prepare=tag)
    save_video(Path("a_2025-01-09_08-00-00.mp4"), [crowd(8, 0)], prepare=tag)
    read("north=a*.mp4")
    assert exported() == [1, 3, 5, 8]


def test_photos_of_one_long_name_are_all_kept():
    for people in (1, 2):
        read(f"north={save_photo(Path('人' * 83 + '.png'), crowd(people, 0))}")
    assert sorted(exported()) == [1, 2]


def test_memory_does_not_grow_with_the_number_of_clips():
    save_video(Path("clip.mp4"), [crowd(people, 0) for people in range(1, 9)])
    for index in range(8):
        shutil.copy("clip.mp4", f"c{index}.mp4")
    frames = export.FrameExport(count_squares, "frames", 8)
    tracemalloc.start()
    used = [
        tracemalloc.get_traced_memory()[0]
        for _ in frames.read(find_sources("c?.mp4"), 1, Skipped())
    ]
    tracemalloc.stop()
    # One clip's frames take 300 kB, and their features 200 kB.
    assert used[-1] - used[1] < 150_000


def test_an_unwritable_folder_is_told_before_the_watch(capsys):
    Path("taken").touch()
    with http_camera() as feed:
        assert main(["frames", f"{feed.address}/mjpeg", "--out-dir", "taken/frames"]) == 1
        assert feed.sent == 0 and "taken/frames" in capsys.readouterr().err


def test_the_run_ends_with_what_was_skipped(capsys):
    save_photo(Path("in/a.png"))
    save_photo(Path("in/b.png"), 0 * picture())
    Path("in/c.jpg").write_text("no photo")
    Path("in/d.pdf").touch()
    assert main(["frames", "in", "--full-size"]) == 1 and len(exported("in")) == 1
    last = capsys.readouterr().err.splitlines()[-1]
    assert last.startswith("Skipped 3 inputs") and "1 without a scene (in/b.png)" in last


def test_only_corrected_or_confirmed_predictions_are_labels():
    for name in "abcd":
        image = save_photo(Path("frames", f"{name}.jpg"))
        write_predictions(image, (48, 64), np.float32([[10.26, 20], [30, 40]]))
    assert "no frame has been corrected" in scan_point_folder("frames").faults[0]
    edit("frames/a.json", lambda content: content["shapes"].pop())
    edit("frames/b.json", lambda content: content["flags"].update(checked=True))
    edit("frames/c.json", lambda content: content["shapes"].reverse())
    Path("frames/d.txt").write_text("1 2\n3 4\n5 6")
    scan = scan_point_folder("frames")
    assert {path.stem: len(xy) for path, xy in scan.points.items()} == {"a": 1, "b": 2, "d": 3}
    assert not scan.faults and "c.jpg: uncorrected" in scan.notes[0]


def test_the_stored_sample_is_known_as_uncorrected():
    save_photo(Path("frames/a.jpg"))
    shutil.copy(ZONES.with_name("frame_v1.json"), "frames/a.json")
    assert "no frame has been corrected" in scan_point_folder("frames").faults[0]
    edit("frames/a.json", lambda content: content["flags"].update(checked=True))
    assert scan_point_folder("frames").points[Path("frames/a.jpg")].tolist() == [[10.5, 20]]


CVAT = """<annotations><image name="a.png" width="128" height="96">
<points label="head" points="20,20;100,60"/><box label="Ignore" xtl="0" ytl="0" xbr="64" ybr="48"/>
</image></annotations>"""


@pytest.mark.parametrize("tool", ["labelme", "cvat"])
def test_an_unlabelled_region_is_hidden_from_training(tool):
    """The labels were made at twice the image's size."""
    save_photo(Path("in/a.png"))
    if tool == "cvat":
        Path("in/all.xml").write_text(CVAT)
    else:
        heads = [shape("head", [xy], "point") for xy in ([20, 20], [100, 60])]
        region = shape("unlabelled", [[0, 0], [64, 48]], "rectangle")
        save_labelme(Path("in/a.json"), [*heads, region], (128, 96))
    dataset = PointsDataset(data_root="in", pipeline=[LoadScene(cache_mb=1), DensityTarget()])
    expected = picture()
    expected[:24, :32] = 0
    for sample in (dataset[0], dataset[0]):
        assert (sample["img"] == expected).all() and sample["points"].tolist() == [[50, 30]]
        assert sample["density"].sum() == pytest.approx(1)

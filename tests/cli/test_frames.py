import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from fixtures.media import difference, picture, save_photo, save_video
from fixtures.stream import http_camera
from fixtures.zone import ZONES, save_labelme, shape

from mmdgcl.cli.main import main
from mmdgcl.datasets.own_points import PointsDataset
from mmdgcl.datasets.transforms.formatting import DensityTarget, LoadScene
from mmdgcl.functional.variety import VariedPool
from mmdgcl.io.media import live
from mmdgcl.io.media.images import read_image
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
    read = live.read_cameras

    def interrupted(*args):
        frames = read(*args)
        for _ in range(4):
            yield next(frames)
        frames.close()
        raise KeyboardInterrupt

    monkeypatch.setattr(live, "read_cameras", interrupted)
    with http_camera() as feed:
        options = ["--number", "2", "--every", "0.05s", "--full-size"]
        assert main(["frames", f"{feed.address}/mjpeg", *options]) == 0
    written = list(Path("frames", feed.host.replace(":", "-")).iterdir())
    assert sorted(path.suffix for path in written) == [".jpg", ".jpg", ".json", ".json"]
    texts = [*capfd.readouterr(), *(path.read_text("latin-1") for path in written)]
    assert "hunter2" not in "".join(texts)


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

"""The zones and labels that the page saves are those that the commands read."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from fixtures.media import picture, save_photo
from fixtures.zone import save_labelme, shape

from mmdgcl.errors import InputError
from mmdgcl.io.media.addresses import Camera
from mmdgcl.io.points.counts import find_true_counts
from mmdgcl.io.points.folder import scan_point_folder
from mmdgcl.io.points.labelme import write_predictions
from mmdgcl.io.zones import View, Zone, Zones
from mmdgcl.serve.labelling import Labelling
from mmdgcl.serve.settings import Settings
from mmdgcl.serve.tuning import Adoptions
from mmdgcl.serve.zoning import Zoning

CAMERAS = [Camera(name, "rtsp://camera", "") for name in ("north", "south")]
BOX = np.array([[10, 10], [90, 10], [90, 60], [10, 60]], float)


def view(path, name="bar"):
    zones = {name: Zone([BOX, BOX + 50], 12.5, 40)}
    return View(path, (128, 192), zones, [BOX + 20], {"door": BOX[1:3]}, "north")


@pytest.mark.parametrize("kind", ["new file", "LabelMe file", "LabelMe folder"])
def test_zones_are_saved_in_the_form_they_came_in(tmp_path, kind):
    path, cameras = tmp_path / "zones.json", CAMERAS
    if kind != "new file":
        drawn = [shape("old", BOX.tolist()), shape("head", [[5, 5]], "point")]
        file, cameras = save_labelme(tmp_path / "north.json", drawn), CAMERAS[:1]
        path = tmp_path if "folder" in kind else file
    Zoning(path, cameras).saved(view(path))
    read = Zones(path).of_cameras(cameras)[cameras[0]]
    (bar,) = read.zones.values()
    assert (bar.area_m2, bar.capacity, len(bar.polygons), len(read.excluded)) == (12.5, 40, 2, 1)
    assert read.lines["door"].tolist() == [[90, 10], [90, 60]]
    if kind != "new file":
        assert json.loads(file.read_text())["shapes"][0]["label"] == "head"
        with pytest.raises(InputError, match="rename"):
            Zoning(path, cameras).saved(view(path, "ignore"))


def test_another_cameras_zones_are_kept(tmp_path):
    stale = Zoning(path := tmp_path / "zones.json", CAMERAS)
    Zoning(path, []).saved(View(path, (128, 192), {"stage": Zone([BOX])}, name="attic"))
    assert set(stale.saved(view(path)).views) == {"attic", "north", "south"}


def test_labels_are_read_as_finetune_reads_them(tmp_path):
    labels = Labelling(Settings(tmp_path))
    for name in "abc":
        image = save_photo(labels.folder / f"north/{name}.jpg", picture(128, 192))
        write_predictions(image, (128, 192), BOX[:3] + 70 * np.eye(2)[0], [BOX])
    first, second, third = labels.frames()
    labels.correct(first, [[120, 100], [150, 30.5]], (128, 192))
    scan = scan_point_folder(labels.folder)
    assert {k.name: v.tolist() for k, v in scan.points.items()} == {
        "a.jpg": [[120, 100], [150, 30.5]]
    }
    assert len(scan.masks[first.path]) == 1

    (labels.folder / "counts.csv").write_text("image;zone;count\nb.jpg;bar;4\n")
    labels.type_count(second, 0)
    labels.type_count(third, 7)
    labels.delete(third)
    table = find_true_counts(labels.folder)
    assert (table.counts, table.zones) == ({second.path: 0}, {second.path: {"bar": 4}})
    assert [frame.true_count for frame in labels.frames()] == [2, 0]


def test_adopted_weights_belong_to_the_weights_that_they_came_from(tmp_path):
    (folder := tmp_path / "weights").mkdir()
    shutil.copy(Path(__file__).parents[1] / "samples/adopted_v1.json", folder / "adopted.json")
    (adopted := folder / "site-20270102-150000.safetensors").touch()
    assert Adoptions(Settings(tmp_path)).files == [adopted.name]
    assert Adoptions(Settings(tmp_path, counter={"weights": "other.pth"})).files == []

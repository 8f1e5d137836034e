import json

import numpy as np
import pytest
from fixtures.media import picture, save_photo
from scipy.io import savemat

from mmdgcl.cli.main import main
from mmdgcl.errors import MissingDataError
from mmdgcl.io.points.folder import scan_point_folder

PHOTO = picture(60, 100)


def make(folder, photos, labels, orientation=1):
    for name in photos:
        save_photo(folder / name, PHOTO, orientation)
    for name, content in labels.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content, encoding="utf-8")
    return folder


def points(folder, **options):
    scan = scan_point_folder(folder, **options)
    assert not scan.faults
    return {
        image.relative_to(folder).as_posix(): np.round(xy.astype(float), 1).tolist()
        for image, xy in scan.points.items()
    }


def labelme(*marks, size_hw=(60, 100)):
    shapes = [{"label": name, "shape_type": "point", "points": [xy]} for name, xy in marks]
    return json.dumps({"shapes": shapes, "imageHeight": size_hw[0], "imageWidth": size_hw[1]})


def test_formats_mix_and_find_their_images(tmp_path):
    photos = ["images/a.1.JPG", "images/b.png", "images/IMG_3.jpg", "images/e\u0301.jpg", "f.jpg"]
    labels = {
        "gt/A.1.txt": "1 2",
        "gt/b.png.points.csv": "x,y\n",
        "all.csv": "image,x,y\nC:\\old\\é.heic,5,6\n",
        "f.json": labelme(("head", [7, 8])),
        "README.txt": "Photos of the north gate.",
    }
    make(tmp_path, photos, labels)
    savemat(tmp_path / "gt/GT_IMG_3.mat", {"annPoints": [[3, 4]]})
    expected = [[[1, 2]], [], [[3, 4]], [[5, 6]], [[7, 8]]]
    assert points(tmp_path) == dict(zip(photos, expected, strict=True))


@pytest.mark.parametrize(
    "labels",
    [
        {"north/gt/1.txt": "1 2", "south/gt/1.txt": "3 4"},
        {"labels/north/1.txt": "1 2", "labels/south/1.txt": "3 4"},
        {"all.csv": "north/img/1.jpg,1,2\nsouth\\img\\1.jpg,3,4"},
        {"north/all.csv": "1.jpg,1,2", "south/all.csv": "1.jpg,3,4"},
    ],
)
def test_images_of_one_name_stay_apart(tmp_path, labels):
    make(tmp_path, ["north/img/1.jpg", "south/img/1.jpg"], labels)
    assert points(tmp_path) == {"north/img/1.jpg": [[1, 2]], "south/img/1.jpg": [[3, 4]]}


@pytest.mark.parametrize(
    ("photos", "labels", "cause"),
    [
        (["a.jpg", "b.jpg"], {"a.txt": "1 2"}, "b.jpg: no labels"),
        (["a.jpg", "b.jpg"], {"all.csv": "a.jpg,1,2"}, "b.jpg: no labels"),
        (["a.jpg"], {"a.txt": "1 2", "b.txt": "1 2"}, "b.txt: no image"),
        (["a.jpg", "a.png"], {"a.txt": "1 2"}, "fits both"),
        (["val/a.jpg"], {"train/a.txt": "1 2"}, "a.txt: no image"),
        (["a.jpg"], {"a.txt": "1 2", "a.csv": "3,4"}, "labelled differently"),
        (["a.jpg"], {"all.json": '{"images": ['}, "all.json"),
        (["a.jpg"], {"a.txt": "0.5 0.25"}, "fractions"),
        (["a.jpg"], {"a.txt": "1e999 2"}, "no position"),
        (["a.jpg"], {"a.txt": "5 5\n150 20\n160 90\n20 110"}, "3 of 4 points lie far outside"),
        (["a.jpg"], {"a.json": labelme(("head", [1, 2]), size_hw=(60, 60))}, "labelled at 60x60"),
        (["a.jpg"], {"a.json": labelme(("head", [1, 2]), ("car", [3, 4]))}, "several classes"),
    ],
)
def test_faults(tmp_path, photos, labels, cause):
    assert cause in scan_point_folder(make(tmp_path, photos, labels)).faults[0]


def test_choosing_labels_and_classes(tmp_path):
    marks = labelme(("Head", [1, 2]), ("car", [3, 4]), ("head", [5, 6]))
    make(tmp_path, ["a.jpg"], {"a.json": marks, "old/a.txt": "9 9"})
    assert points(tmp_path, labels="old") == {"a.jpg": [[9, 9]]}
    assert points(tmp_path, labels="*.json", classes=["head"]) == {"a.jpg": [[1, 2], [5, 6]]}
    assert "'haed'" in scan_point_folder(tmp_path, "*.json", ["haed"]).faults[0]


def test_repeated_and_outside_points(tmp_path):
    make(tmp_path, ["a.jpg"], {"a.txt": "5 5\n5 5\n-2 63\n500 5"})
    assert points(tmp_path) == {"a.jpg": [[5, 5], [5, 5], [0, 60]]}
    scan = scan_point_folder(tmp_path)
    assert len(scan.notes) == 3 and scan.points[tmp_path / "a.jpg"].max() < 60


def test_labels_of_a_larger_copy_are_scaled(tmp_path):
    make(tmp_path, ["a.jpg"], {"a.json": labelme(("head", [180, 40]), size_hw=(120, 200))})
    assert points(tmp_path) == {"a.jpg": [[90, 20]]}


# The photos are stored turned left: what shows at (x, y) is stored at (y, 100 - x).
@pytest.mark.parametrize(
    "labels",
    [
        {"a.txt": "10 20\n90 5", "b.txt": "50 30"},
        {"a.txt": "20 90\n5 10", "b.txt": "30 50"},
        {
            "a.json": labelme(("head", [10, 20]), ("head", [90, 5])),
            "b.json": labelme(("head", [30, 50]), size_hw=(100, 60)),
        },
    ],
)
def test_rotated_photos_labelled_upright_or_as_stored(tmp_path, labels):
    make(tmp_path, ["a.jpg", "b.jpg"], labels, orientation=6)
    assert points(tmp_path) == {"a.jpg": [[10, 20], [90, 5]], "b.jpg": [[50, 30]]}


def test_a_rotated_photo_that_could_be_either_is_a_fault(tmp_path):
    labels = {"a.txt": "90 5", "b.txt": "5 90", "c.txt": "30 30"}
    (fault,) = scan_point_folder(make(tmp_path, ["a.jpg", "b.jpg", "c.jpg"], labels, 6)).faults
    assert "c.jpg" in fault and "fits both" in fault


def test_a_missing_folder(tmp_path):
    with pytest.raises(MissingDataError, match="nowhere"):
        scan_point_folder(tmp_path / "nowhere")


def test_check_lists_every_fault(tmp_path, capsys):
    make(tmp_path, ["a.jpg", "b.jpg"], {"a.txt": "1 2\n3 4", "b.txt": ""})
    assert main(["check", str(tmp_path)]) == 0
    assert "2 usable and 1 empty. Heads: 2," in capsys.readouterr().out

    make(
        tmp_path, ["c.jpg", "cut.jpg", "d.jpg"], {"cut.txt": "", "d.txt": "1 2\n3", "e.txt": "1 2"}
    )
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "cut.jpg").read_bytes()[:-200])
    assert main(["check", str(tmp_path)]) == 1
    *faults, summary = capsys.readouterr().out.splitlines()
    for name, fault in zip(["d.txt", "e.txt", "c.jpg", "cut.jpg"], faults, strict=True):
        assert fault.startswith(f"fault: {tmp_path / name}")
    assert "5, of which 2 usable" in summary

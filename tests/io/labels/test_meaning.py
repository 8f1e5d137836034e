"""Labels that mean something else are refused, and each refusal's remedy is followed."""

import json
import os

import numpy as np
import pytest
from fixtures.box import coco_labels, write_blank, write_json
from hypothesis import given
from hypothesis import strategies as st

from mmdgcl.cli.main import main
from mmdgcl.errors import InputError
from mmdgcl.io.boxes.labels import holds_bodies, read_box_folder, read_truth
from mmdgcl.io.labels.matching import ImageIndex
from mmdgcl.io.labels.meaning import Meaning
from mmdgcl.io.points.folder import scan_point_folder

HEADS = np.random.default_rng(0).uniform(0, (400, 200), (60, 2)).round(1)
HEADS[0] = 399.9, 199.9


def table(folder, xy, name="a"):
    write_blank(folder / f"{name}.png")
    np.savetxt(folder / f"{name}.csv", xy, "%.6f", ",")


def heads(folder, **options):
    scan = scan_point_folder(folder, **options)
    assert not scan.faults
    return np.concatenate(list(scan.points.values()))


def fault(folder, **options):
    (only,) = scan_point_folder(folder, **options).faults
    return only


@pytest.mark.parametrize(
    ("factor", "words"),
    [
        ((1 / 4, 1 / 2), "percent"),
        ((1.002 / 400, 1 / 200), "fractions"),
        (1 / 72, "scale=72"),
        (1 / 2, "200x100"),
        (3 / 4, "300x150"),
    ],
)
def test_other_units(tmp_path, factor, words):
    for name, xy in zip("abc", np.split(HEADS, 3), strict=True):
        table(tmp_path, xy * factor, name)
    assert f"--labels-are {words} (labels_are=" in fault(tmp_path)
    np.testing.assert_allclose(heads(tmp_path, labels_are=words), HEADS, atol=0.8)


def test_one_odd_file_or_camera_among_good_ones(tmp_path):
    table(tmp_path, HEADS, "north/a")
    table(tmp_path, HEADS / (4, 2), "north/b")
    table(tmp_path, HEADS / 2, "south/a")
    scan = scan_point_folder(tmp_path)
    assert len(scan.faults) == 2 and list(scan.points) == [tmp_path / "north/a.png"]


def test_labels_of_a_larger_or_a_stretched_copy(tmp_path):
    table(tmp_path, HEADS * (1.6, 3.2))
    assert "--labels-are WxH" in fault(tmp_path)
    np.testing.assert_allclose(heads(tmp_path, labels_are="640x640"), HEADS, atol=0.01)


def test_a_crowd_in_one_corner_needs_one_flag(tmp_path, capsys):
    table(tmp_path, HEADS / 3)
    assert main(["check", str(tmp_path)]) == 1
    assert "--labels-are pixels" in capsys.readouterr().out
    assert main(["check", str(tmp_path), "--labels-are", "pixels"]) == 0
    assert "Heads: 60," in capsys.readouterr().out


@pytest.mark.parametrize("shift", [(260, 0), (0, 130), (130, 65)])
def test_a_crowd_elsewhere_needs_none(tmp_path, shift):
    table(tmp_path, HEADS / 3 + shift)
    assert len(heads(tmp_path)) == 60


def test_bodies(tmp_path):
    write_blank(tmp_path / "a.png")
    write_json(tmp_path / "all.json", coco_labels({"a.png": [[300, 100, 30, 80]]}))
    assert "--labels-are bodies" in fault(tmp_path) and holds_bodies(tmp_path)
    assert heads(tmp_path, labels_are="bodies").tolist() == [[315, 108]]
    assert heads(tmp_path, labels_are="heads").tolist() == [[315, 140]]
    write_json(tmp_path / "all.json", coco_labels({"a.png": [[300, 100, 20, 24]]}))
    assert heads(tmp_path).tolist() == [[310, 112]] and not holds_bodies(tmp_path)


def labelme(folder, *shapes):
    write_blank(folder / "a.png")
    write_json(folder / "a.json", {"shapes": [dict(shape_type="rectangle", **s) for s in shapes]})


def test_zones_are_no_heads(tmp_path):
    labelme(tmp_path, dict(label="bar", points=[[200, 100], [300, 150]]))
    assert "zones for --zones" in fault(tmp_path)


def test_far_shapes_of_one_group_are_not_joined(tmp_path):
    labelme(tmp_path, *(dict(group_id=0, points=[[x, 150], [x + 9, 160]]) for x in (9, 300)))
    assert "share a group id" in fault(tmp_path)


@pytest.mark.parametrize("column", ["frame", "Annotator ID", "Slice"])
def test_rows_of_several_versions_are_not_added_up(tmp_path, column):
    write_blank(tmp_path / "a.png")
    (tmp_path / "a.csv").write_text(f"{column},x,y\n1,300,150\n2,301,151\n")
    assert "--labels-are additive" in fault(tmp_path)
    assert len(heads(tmp_path, labels_are="additive")) == 2


def test_nobody_anywhere(tmp_path):
    table(tmp_path, np.zeros((0, 2)))
    assert "--labels-are empty" in fault(tmp_path)
    assert len(heads(tmp_path, labels_are="empty")) == 0


def test_unlabelled_images_are_empty_only_if_all_labels_were_read(tmp_path):
    table(tmp_path, HEADS)
    write_blank(tmp_path / "b.png")
    (tmp_path / "README.txt").write_text("The north gate")
    assert "--unlabelled-is-empty" in fault(tmp_path)
    assert len(scan_point_folder(tmp_path, unlabelled_is_empty=True).points) == 2
    (tmp_path / "more.json").write_text('{"images": [')
    assert "more.json" in scan_point_folder(tmp_path, unlabelled_is_empty=True).faults[0]


@pytest.mark.parametrize(
    ("scanned", "rows"),
    [
        (".", "south/1.png,300,150"),
        (".", "D:\\cams\\south\\1.png,300,150"),
        ("north", "south/1.png,300,150\nnorth/2.png,300,150"),
    ],
)
def test_one_cameras_rows_are_not_given_to_another(tmp_path, scanned, rows):
    write_blank(tmp_path / "north/1.png")
    (tmp_path / scanned / "all.csv").write_text(rows)
    scan = scan_point_folder(tmp_path / scanned)
    assert not scan.points and "no image" in scan.faults[0] and "south" in scan.faults[0]


def test_label_files_name_the_splits(tmp_path):
    for name, split in ("a", "train"), ("b", "val"):
        write_blank(tmp_path / f"images/{name}.png")
        write_json(
            tmp_path / f"people_{split}.json", coco_labels({f"{name}.png": [[9, 9, 30, 80]]})
        )
    truth, splits = read_box_folder(tmp_path)
    assert (truth.names, splits) == (["images/a.png", "images/b.png"], ["train", "val"])
    with pytest.raises(InputError, match="holds the splits"):
        read_truth(tmp_path)


XYWH = np.array([[40, 20, 30, 80], [360, 115, 36, 80], [370, 110, 28, 85], [5, 120, 30, 78]], float)


@pytest.mark.parametrize(
    ("saved", "words"),
    [
        (np.c_[XYWH[:, :2], XYWH[:, :2] + XYWH[:, 2:]], "xyxy"),
        (np.c_[XYWH[:, :2] + XYWH[:, 2:] / 2, XYWH[:, 2:]], "cxcywh"),
        (XYWH / (400, 200, 400, 200), "fractions"),
    ],
)
def test_boxes_saved_another_way(tmp_path, saved, words):
    path = write_json(tmp_path / "a.json", coco_labels({"a.png": saved.tolist()}))
    with pytest.raises(InputError, match=f"--labels-are {words}"):
        read_truth(path)
    np.testing.assert_allclose(read_truth(path, labels_are=words).xywh, XYWH)


@pytest.mark.parametrize("words", ["inches", "percent,pixels", "scale=0", "0x9"])
def test_unknown_words(words):
    with pytest.raises(InputError, match="cannot take"):
        Meaning.parse(words)


def test_check_ends_with_what_it_skipped(tmp_path, capsys):
    table(tmp_path, HEADS)
    (tmp_path / "clip.mp4").touch()
    (tmp_path / "found.json").write_text(json.dumps([{"bbox": [1, 2, 3, 4], "score": 1}]))
    assert main(["check", str(tmp_path)]) == 0
    last = capsys.readouterr().out.splitlines()[-1]
    assert "Skipped 2 inputs" in last and "clip.mp4" in last and "1 without labels" in last


@given(st.sets(st.lists(st.sampled_from("pqrs"), max_size=3, unique=True).map(tuple), min_size=1))
def test_each_namesake_gets_its_own_labels(tmp_path_factory, folders):
    root = tmp_path_factory.getbasetemp()
    images = [root.joinpath(*parts, "0.jpg") for parts in folders]
    index = ImageIndex(root, images)
    for image in images:
        assert index.find(image.with_suffix(".txt"), None) == image
        assert index.find(root / "all.csv", str(image.relative_to(root))) == image


def test_namesakes_take_linear_work(tmp_path, monkeypatch):
    calls, folders = [], ImageIndex._folders
    monkeypatch.setattr(ImageIndex, "_folders", lambda *args: calls.append(0) or folders(*args))
    images = [tmp_path / f"clip{k}/images/0.jpg" for k in range(2000)]
    index, start = ImageIndex(tmp_path, images), os.times().user
    assert [index.find(i.parents[1] / "gt/0.txt", None) for i in images] == images
    # Comparing each with each took 5 s.
    assert len(calls) < 10 * len(images) and os.times().user - start < 2

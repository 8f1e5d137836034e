import contextlib
import json

import numpy as np
import pytest
from fixtures.box import (
    coco_labels,
    crowd,
    write_blank,
    write_citypersons_mat,
    write_json,
    write_lines,
)
from hypothesis import given
from hypothesis import strategies as st

from mmdgcl.errors import InputError, MissingDataError
from mmdgcl.io import typed_json
from mmdgcl.io.boxes.labels import read_truth
from mmdgcl.io.class_names import find_class

BOX = [10, 20, 40, 100]


def test_names_for_people_are_one_class():
    assert [find_class(n, ["car", "Pedestrian"]) for n in ("PERSON", "people ", "Car")] == [1, 1, 0]
    assert find_class("sitting person", ["person"]) is None


def test_coco_flags_heights_and_visibility(tmp_path):
    boxes = [
        BOX,
        {"bbox": BOX, "iscrowd": 1},
        {"bbox": BOX, "ignore": True, "height": 90, "vis_ratio": 0.0},
        {"bbox": BOX, "vis_bbox": [10, 20, 40, 25]},
        {"bbox": BOX, "category_id": 2},
        {"bbox": BOX, "category_id": 3},
    ]
    labels = coco_labels(
        {"empty.jpg": [], "a\\b.jpg": boxes}, ["Pedestrian", "car", "rider", "bus"]
    )
    truth = read_truth(write_json(tmp_path / "labels.JSON", labels))
    assert truth.names == ["empty.jpg", "a/b.jpg"]
    assert truth.labelled_classes() == ["Pedestrian", "car", "rider"]
    people = truth.people()
    assert people.image.tolist() == [1] * 5
    assert people.ignore.tolist() == [False, True, True, False, True]
    assert people.height.tolist() == [100, 100, 90, 100, 100]
    assert people.visibility.tolist() == [1, 1, 0, 0.25, 1]


def test_odgt_as_windows_saves_it(tmp_path):
    boxes = [
        {"tag": "person", "fbox": BOX, "vbox": [10, 20, 20, 100], "head_attr": {"ignore": 1}},
        {"tag": "person", "fbox": BOX, "extra": {"ignore": 1}},
        {"tag": "mask", "fbox": BOX, "extra": {}},
    ]
    lines = [json.dumps({"ID": "1,a", "gtboxes": boxes}), "", '{"ID": "2,b", "gtboxes": []}', " "]
    path = tmp_path / "val.odgt"
    path.write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    truth = read_truth(path)
    assert truth.names == ["1,a.jpg", "2,b.jpg"]
    assert truth.ignore.tolist() == [False, True, True]
    assert truth.visibility[0] == 0.5


def test_mat_areas_do_not_overflow_and_ids_follow_names(tmp_path):
    rows = [[kind, 0, 0, 300, 700, 7, 0, 0, 300, 350] for kind in range(6)]
    truth = read_truth(
        write_citypersons_mat(tmp_path / "a.mat", {"ulm_1.png": rows, "bonn_1.png": []})
    )
    assert list(zip(truth.ids, truth.names, strict=True)) == [
        (1, "bonn/bonn_1.png"),
        (2, "ulm/ulm_1.png"),
    ]
    assert truth.ignore.tolist() == [True, False, True, True, True, True]
    assert truth.visibility.tolist() == [0.5] * 6


def test_bbox_folder_takes_one_split(tmp_path):
    objects = [{"label": name, "bbox": BOX, "bboxVis": BOX} for name in ("pedestrian", "rider")]
    for split in ("train", "val"):
        file = tmp_path / split / "ulm" / "ulm_0_1_gtBboxCityPersons.json"
        write_json(file, {"imgHeight": 1024, "imgWidth": 2048, "objects": objects})
    truth = read_truth(tmp_path / "val")
    assert truth.names == ["ulm/ulm_0_1_leftImg8bit.png"]
    assert truth.ignore.tolist() == [False, True]
    with pytest.raises(InputError, match="name the folder of one"):
        read_truth(tmp_path)


def test_the_real_citypersons_files_agree(real_data):
    folder = real_data / "citypersons"
    mat, lindau = read_truth(folder / "anno_val.mat"), read_truth(folder / "gtBboxCityPersons/val")
    same = np.isin(np.array(mat.names)[mat.image], lindau.names)
    assert same.any()
    for field in ("xywh", "ignore", "visibility"):
        np.testing.assert_array_equal(getattr(mat, field)[same], getattr(lindau, field))
    assert len(read_truth(folder / "anno_train.mat").ids) == 2975


@pytest.fixture
def yolo(tmp_path):
    write_blank(tmp_path / "images/val/a.b.JPG")
    write_blank(tmp_path / "images/val/north/empty.png")
    labels = tmp_path / "labels/val"
    (labels / "north").mkdir(parents=True)
    (labels / "a.b.txt").write_text("0 0.075 0.35 0.1 0.249999\n\n")
    (labels / "north/empty.txt").touch()
    return labels


def test_yolo_scales_by_the_upright_image(yolo):
    truth = read_truth(yolo)
    assert truth.names == ["a.b.JPG", "north/empty.png"]
    assert truth.xywh.tolist() == [[10, 45, 40, 50]]
    turned = b"Exif\0\0II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\0\0\0\0"
    write_blank(yolo.parents[1] / "images/val/a.b.JPG", (400, 200), exif=turned)
    assert read_truth(yolo).xywh.tolist() == [[10, 45, 40, 50]]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("classes.txt", "car\r\nperson\r\n"),
        ("../../data.yaml", "path: .\nnames: [car, person]"),
        ("_darknet.labels", "car\nperson"),
        ("../../street.yml", "names:\n  1: person\n  0: car"),
    ],
)
def test_yolo_class_names(yolo, name, text):
    (yolo / name).write_text(text)
    assert list(read_truth(yolo).classes) == ["car", "person"]


def test_yolo_files_must_pair(yolo):
    (yolo / "north/empty.txt").unlink()
    with pytest.raises(InputError, match=r"empty\.png: no labels"):
        read_truth(yolo)
    assert len(read_truth(yolo, unlabelled_is_empty=True).ids) == 2
    (yolo / "stray.txt").write_text("0 0.5 0.5 0.1 0.1")
    with pytest.raises(InputError, match=r"stray\.txt: no image"):
        read_truth(yolo)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0 30 70 40 100", "line 1.*fractions"),
        ("0 0.5 0.5 nan 0.1", "line 1"),
        ("0 0.5 0.5 0.1", "line 1"),
        ("0 0,5 0,5 0,1 0,1", "line 1"),
        ("person 0.5 0.5 0.1 0.1", "class number"),
        ("1 0.5 0.5 0.1 0.1", r"class 1 has no name.*classes\.txt"),
    ],
)
def test_bad_yolo_lines(yolo, line, message):
    (yolo / "a.b.txt").write_text(line)
    with pytest.raises(InputError, match=rf"a\.b\.txt.*{message}"):
        read_truth(yolo)


def coco_text(box):
    return json.dumps(coco_labels({"a.jpg": [box]}))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", "", "truncated"),
        ("a.json", coco_text(BOX)[:-9], "truncated"),
        ("a.json", "{}", "expected one of .*COCO"),
        ("a.json", '{"images": [], "annotations": []}', "lists no images"),
        ("a.json", coco_text([0, 0, float("nan"), 1]), "holds NaN"),
        ("a.json", coco_text([0, 0, -5, 1]), "image 'a.jpg' has the box"),
        ("a.json", coco_text([0, 0, 5]), r"annotations\[0\]\.bbox"),
        ("a.json", coco_text({"bbox": BOX, "image_id": 9}), "image 9"),
        ("a.json", coco_text({"bbox": BOX, "category_id": 9}), "category 9"),
        ("a.json", coco_text({"bbox": BOX, "vis_ratio": "nan"}), "visibility"),
        ("a.odgt", "", "truncated"),
        ("a.odgt", '{"ID": "a", "gtboxes": []}\n{"ID": "b"}', "line 2.*gtboxes"),
        ("a.odgt", '{"ID": "a", "gtboxes": []}\n' * 2, "'a' 2 times"),
        ("a.txt", "", "lists no images"),
        ("a.mat", "", "not a whole"),
        ("a.xml", "", "not whole"),
    ],
)
def test_bad_files_get_one_line(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=rf"{name}.*{message}") as caught:
        read_truth(tmp_path / name)
    assert "\n" not in str(caught.value)


def test_missing_and_oversized_files(tmp_path):
    with pytest.raises(MissingDataError, match="not found"):
        read_truth(tmp_path / "a.json")
    with open(tmp_path / "a.json", "wb") as file:
        file.truncate(typed_json.MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="larger than 2 GiB"):
        read_truth(tmp_path / "a.json")


coordinates = st.floats(0, 5000)


@given(st.lists(st.lists(st.lists(coordinates, min_size=4, max_size=4), max_size=3), min_size=1))
def test_boxes_come_back_as_written(tmp_path_factory, images):
    folder = tmp_path_factory.mktemp("boxes")
    coco = coco_labels({f"{i}.jpg": boxes for i, boxes in enumerate(images)})
    odgt = [
        {"ID": str(i), "gtboxes": [{"tag": "person", "fbox": box} for box in boxes]}
        for i, boxes in enumerate(images)
    ]
    for path in (write_json(folder / "a.json", coco), write_lines(folder / "a.odgt", odgt)):
        truth = read_truth(path, labels_are="pixels,xywh")
        assert [truth.xywh[truth.image == i].tolist() for i in range(len(truth.ids))] == images


@given(st.data())
def test_damage_is_read_or_refused(tmp_path_factory, data):
    folder = tmp_path_factory.mktemp("damaged")
    write_blank(folder / "a.png", (8, 8))
    (folder / "a.txt").write_text("0 0.5 0.5 0.25 0.25\n")
    files = {
        write_json(folder / "a.json", coco_labels({"a.jpg": [BOX]})): folder / "a.json",
        write_lines(folder / "a.odgt", crowd(1, people=2)[0]): folder / "a.odgt",
        folder / "a.txt": folder,
    }
    for file, path in files.items():
        whole = file.read_bytes()
        at = data.draw(st.integers(0, len(whole)))
        file.write_bytes(whole[:at] + data.draw(st.binary(max_size=3)) + whole[at + 1 :])
        with contextlib.suppress(InputError):
            assert np.isfinite(read_truth(path).xywh).all()

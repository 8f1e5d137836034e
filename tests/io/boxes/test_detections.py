import contextlib
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from fixtures.box import coco_labels, write_json, write_lines
from hypothesis import given
from hypothesis import strategies as st

from mmdgcl.errors import InputError
from mmdgcl.io.boxes.detections import read_detections
from mmdgcl.io.boxes.labels import read_truth

BOX = [10, 20, 40, 100]
SAMPLE = Path(__file__).parents[2] / "samples/detections_v1.jsonl"


@pytest.fixture(scope="module")
def truth(tmp_path_factory):
    images = {"north/a.jpg": [{"bbox": BOX, "category_id": 2}], "south/a.jpg": [BOX], "b.jpg": []}
    labels = coco_labels(images, ["car", "pedestrian"])
    return read_truth(write_json(tmp_path_factory.mktemp("truth") / "labels.json", labels))


def coco(**changes):
    return {"image_id": 1, "category_id": 2, "bbox": BOX, "score": 0.5, **changes}


def ours(**changes):
    boxes = [{"class": "person", "score": 0.5, "bbox": BOX}]
    record = {"path": "b.jpg", "width": 400, "height": 200, "classes": ["person"], "boxes": boxes}
    return {**record, "version": 1, **changes}


def test_the_stored_sample_opens(truth):
    results = read_detections(SAMPLE, truth)
    assert results.detections.image.tolist() == [1]
    assert results.detections.xywh.tolist() == [[10.5, 20, 40, 100]]
    assert results.detections.score.tolist() == [0.875]
    assert results.listed.sum() == 2


def test_coco_results_keep_people_only(tmp_path, truth):
    path = write_json(tmp_path / "r.json", [coco(category_id=1), coco(image_id="3"), coco()])
    assert read_detections(path, truth).detections.image.tolist() == [2, 0]
    assert read_detections(path, truth, "car").detections.image.tolist() == [0]
    assert read_detections(path, truth, category_id=1).detections.image.tolist() == [0]
    assert len(read_detections(write_json(path, []), truth).detections.image) == 0


def test_labels_without_category_ids_do_not_guess(tmp_path, truth):
    plain = truth.people()
    path = write_json(tmp_path / "r.json", [coco(category_id=0)])
    assert len(read_detections(path, plain).detections.image) == 1
    with pytest.raises(InputError, match="--category-id"):
        read_detections(write_json(path, [coco(category_id=0), coco(category_id=1)]), plain)


@pytest.mark.parametrize("write", [write_json, write_lines])
def test_crowdhuman_results_pair_by_id_and_bring_sizes(tmp_path, truth, write):
    sizeless = replace(truth, ids=["x", "y", "z"], sizes_hw=np.zeros((3, 2), int))
    records = [
        {"ID": "z", "width": 40, "height": 30, "dtboxes": [{"box": BOX, "score": 1, "tag": 1}]},
        {"ID": "x", "width": 20, "height": 10, "dtboxes": []},
    ]
    results = read_detections(write(tmp_path / "r.json", records), sizeless)
    assert results.detections.image.tolist() == [2]
    assert results.sizes_hw.tolist() == [[10, 20], [0, 0], [30, 40]]


@pytest.mark.parametrize(
    ("path", "image"),
    [("/data/south/a.jpg", 1), ("D:\\north\\a.jpg", 0), ("copy/b.png", 2), ("./north/a.jpeg", 0)],
)
def test_our_results_pair_by_the_end_of_the_path(tmp_path, truth, path, image):
    file = write_lines(tmp_path / "r.jsonl", [ours(path=path)])
    assert read_detections(file, truth).detections.image.tolist() == [image]


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([], "empty"),
        ([coco(image_id=7)], "image 7, which is not in the labels"),
        ([coco(bbox=[0, 0, float("inf"), 1])], "holds Infinity"),
        ([coco(bbox=["nan", 0, 1, 1])], "has the box"),
        ([coco(score="nan")], "score is not finite"),
        ([coco(category_id=0)], r"category ids \[0\], not 2"),
        ([{"image_id": 1, "bbox": BOX}], "`score`"),
        ([coco_labels({"a.jpg": [BOX]})], "expected COCO results"),
        ([ours(path="a.jpg")], "could be 'north/a.jpg' or 'south/a.jpg'"),
        ([ours(path="c.jpg")], "not in the labels"),
        ([ours(), ours(path="copy/b.jpg")], "2 records"),
        ([ours(width=200, height=400)], "200x400 here and 400x200"),
        ([ours(classes=["car"])], "--class"),
        ([ours(frame=0)], "video"),
        ([ours(version=2)], "upgrade"),
    ],
)
def test_bad_results_get_one_line(tmp_path, truth, records, message):
    with pytest.raises(InputError, match=rf"r\.json.*{message}"):
        read_detections(write_lines(tmp_path / "r.json", records), truth)


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=4),
)


@given(json_values)
def test_any_value_in_any_field_is_read_or_refused(tmp_path_factory, truth, value):
    path = tmp_path_factory.mktemp("fuzz") / "r.json"
    for record in (coco(), ours(), {"ID": 1, "width": 400, "dtboxes": []}):
        for key in record:
            path.write_text(json.dumps([{**record, key: value}]))
            with contextlib.suppress(InputError):
                assert np.isfinite(read_detections(path, truth).detections.xywh).all()

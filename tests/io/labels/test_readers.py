import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import savemat

from mmdgcl.errors import InputError
from mmdgcl.io.labels.formats import read_label_file
from mmdgcl.io.matlab import read_mat_points

HEADS = [10.5, 20.0, 1030.0, 40.25]
LABELME = {
    "imagePath": "a.jpg",
    "imageHeight": 48,
    "imageWidth": 64,
    "shapes": [
        {"label": "head", "shape_type": "point", "points": [[1, 2]]},
        {"label": "head", "shape_type": "rectangle", "points": [[10, 30], [20, 10]]},
        {"label": "head", "shape_type": "circle", "points": [[5, 6], [9, 9]]},
        {"label": "fence", "shape_type": "line", "points": [[0, 0], [9, 9]]},
    ],
}
COCO = {
    "images": [{"id": 7, "file_name": "a.jpg"}, {"id": 3, "file_name": "b.jpg"}],
    "categories": [
        {"id": 1, "name": "head"},
        {"id": 2, "name": "person", "keypoints": ["left_eye", "right_eye", "nose", "left_knee"]},
    ],
    "annotations": [
        {"image_id": 7, "category_id": 1, "bbox": [0, 0, 50, 50], "keypoints": [1, 2, 2]},
        {"image_id": 7, "category_id": 1, "bbox": [10, 10, 10, 20]},
        {"image_id": 7, "category_id": 2, "keypoints": [4, 6, 2, 6, 6, 1, 0, 0, 0, 9, 40, 2]},
    ],
}
CVAT = """<?xml version="1.0" encoding="utf-8"?>
<annotations><version>1.1</version>
  <image id="0" name="a.jpg" width="64" height="48">
    <tag label="day"/>
    <points label="head" points="1.0,2.0;3,4"/>
    <box label="head" xtl="10" ytl="10" xbr="20" ybr="30"/>
  </image>
  <image id="1" name="b.jpg" width="64" height="48"/>
</annotations>"""
SAMPLES = {
    "a.json": json.dumps(LABELME),
    "coco.json": json.dumps(COCO),
    "a.xml": CVAT,
    "a.csv": "image,x,y\na.jpg,1,2\nb.jpg,,\n",
    "a.txt": "10 20 5 5 1 0\n30 40 5 5 1 0\n",
}


def read(folder, name, text):
    (folder / name).write_bytes(text.encode())
    return read_label_file(folder / name)


def heads(labels):
    """x, y, x, y, ... by class: each mark's head, or its box's centre."""
    found = {}
    for mark in labels.marks:
        if not mark.problem:
            x, y, width, height = mark.box or (0, 0, 0, 0)
            found.setdefault(mark.name, []).extend(mark.head or (x + width / 2, y + height / 2))
    return found


@pytest.mark.parametrize(
    "text",
    [
        "10.5 20\n1030 40.25",
        "  10.5   20 \r\n\r\n1030 40.25\r\n",
        "# x y\n1.05e+01 2.0e+01\n1.03e+03 4.025e+01\n",
        "10.5\t20\n1030\t40.25\n",
        "10.5 20 8 9 1 0\n1030 40.25 8 9 3 1\n",
        "\ufeffx,y\n10.5,20\n,\n1030,40.25,\n",
        "Gate 3, morning\n\nNo;Y (px);X (px)\n1;20;10,5\n2;40,25;1.030\n",
        " ,Type,Slice,X,Y,X(pixel),Y(pixel)\n1,1,1,10.5,20,10.5,20\n2,1,1,1030,40.25,1030,40.25",
        "0,1\n10.5,20\n1030,40.25\n",
        ",0,1\n0,10.5,20\n1,1030,40.25\n",
        "index,axis-0,axis-1\n0,20,10.5\n1,40.25,1030\n",
        "[Gate 3]\nframe,x,y\n7,10.5,20\n7,1030,40.25\n",
        ",X,Y,BX,BY,Width,Height\n1,10.5,20,8,18,5,4\n2,1030,40.25,1025,38,10,4.5\n",
        'center_x, center_y\n"10.5", "20"\ncenter_x, center_y\n"1,030",40.25\n',
    ],
)
def test_one_images_table_however_it_was_saved(tmp_path, text):
    (labels,) = read(tmp_path, "a.txt", text)
    assert (labels.image, heads(labels)) == (None, {"": HEADS})


@pytest.mark.parametrize("header", ["", "File name,X,Y\n", "Label,x,y\n"])
def test_one_table_for_all(tmp_path, header):
    text = header + 'b.jpg,,\n"#1, a.jpg",10.5,20\nc.png\n"#1, a.jpg",1030,40.25\n'
    found = {labels.image: heads(labels) for labels in read(tmp_path, "all.csv", text)}
    assert found == {"b.jpg": {}, "#1, a.jpg": {"": HEADS}, "c.png": {}}


@pytest.mark.parametrize("text", ["", "\n \n", "x,y\n"])
def test_an_empty_file_is_an_empty_scene(tmp_path, text):
    assert [heads(labels) for labels in read(tmp_path, "a.csv", text)] == [{}]


def test_labelme(tmp_path):
    (labels,) = read(tmp_path, "a.json", json.dumps(LABELME))
    assert heads(labels) == {"head": [1, 2, 15, 20, 5, 6]}
    assert labels.size_hw == (48, 64) and [m.name for m in labels.marks if m.problem] == ["fence"]


def test_coco(tmp_path):
    a, b = read(tmp_path, "a.json", json.dumps(COCO))
    assert (a.image, heads(a)) == ("a.jpg", {"head": [1, 2, 15, 20], "person": [5, 6]})
    assert (b.image, heads(b)) == ("b.jpg", {})


def test_cvat(tmp_path):
    a, b = read(tmp_path, "a.xml", CVAT)
    assert (a.image, a.size_hw, heads(a)) == (
        "a.jpg",
        (48, 64),
        {"head": [1, 2, 3, 4, 15, 20]},
    )
    assert (b.image, heads(b)) == ("b.jpg", {})


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.txt", "0 0.5 0.5 0.1 0.1 0.9\n", "detector's result"),
        ("a.txt", "1 10 20 30 40 50\n", "which columns"),
        ("a.txt", "a.jpg\nb.jpg\n", "list of images"),
        ("a.csv", "image,count\na.jpg,3\n", "mmdgcl score"),
        ("a.xml", "<CellCounter_Marker_File/>", "ImageJ.*CSV"),
        ("a.json", '{"items": [], "categories": {}}', "Datumaro.*COCO"),
        ("a.ndjson", '{"data_row": {}}\n{"data_row": {}}', "Labelbox"),
        ("a.txt", "a.jpg 1,2,30,40,0 5,6,70,80,0", "Keras YOLO"),
        ("a.json", '{"version": 1, "cameras": {}}', "zones"),
        ("a.json", '{"points": [[1, 2]], "human_num": 2}', "human_num"),
        ("a.xml", "<annotation><object><bndbox/></object></annotation>", "Pascal VOC"),
        ("a.txt", "1 10 20\n2 30 40\n", "which columns"),
        ("a.txt", "10 20\n30", "line 2"),
        ("a.txt", "10 20 5 5 1 0\n30 4", "line 2"),
        ("a.csv", "x,y\n1,2\n3,\n", "line 3"),
        ("a.csv", "x,y\n#DIV/0!,2\n1,2\n", "line 2: '#DIV"),
        ("a.csv", "x,y\n1,nan\n", "line 2"),
        ("a.csv", "x,y\n1,5,2,5\n", "line 2"),
        ("a.csv", "x;y\n1.234;5\n", "thousands"),
        ("a.csv", "image,x,y\na.jpg,1,2\n,3,4\n", "no image is named"),
        ("a.json", "", "truncated"),
        ("a.json", "{}", "holds no labels"),
        ("a.json", json.dumps({**COCO, "images": []}), "add it to `images`"),
        ("a.xml", CVAT[:-20], "not whole"),
        ("a.xml", "<annotations><track/></annotations>", "single images"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY e "x">]><annotations/>', "plain XML"),
        ("a.mat", "x,y", "not a whole MATLAB file"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, name, text, cause):
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read(tmp_path, name, text)


@pytest.mark.parametrize("count", [0, 1, 2, 5])
def test_mat_layouts(tmp_path, count):
    xy = np.arange(2.0 * count).reshape(-1, 2)
    shanghai = np.empty((1, 1), object)
    shanghai[0, 0] = {"location": xy, "number": count}
    for variables in [{"image_info": shanghai}, {"annPoints": xy, "size": [4, 3]}, {"mine": xy}]:
        savemat(tmp_path / "a.mat", variables)
        points = read_mat_points(tmp_path / "a.mat")
        assert points.dtype == np.float32 and np.array_equal(points, xy)


@pytest.mark.parametrize(
    "variables",
    [{"a": np.ones((3, 2)), "b": np.ones((4, 2))}, {"a": np.ones((3, 4))}, {"a": [[1, np.nan]]}],
)
def test_mat_without_one_clear_array_of_points(tmp_path, variables):
    savemat(tmp_path / "a.mat", variables)
    with pytest.raises(InputError, match=r"a\.mat"):
        read_mat_points(tmp_path / "a.mat")


def test_real_mat_files(real_data):
    labels = (real_data / "ShanghaiTech/part_B/test_data").glob("*/GT_*.mat")
    assert sum(len(read_mat_points(path)) for path in labels) == 39_121


@given(
    st.lists(st.tuples(st.floats(-1e4, 1e4), st.floats(-1e4, 1e4)), min_size=1, max_size=8),
    st.sampled_from([(",", "."), ("\t", "."), (" ", "."), (";", ","), (";", ".")]),
    st.booleans(),
)
def test_tables_give_back_what_was_written(tmp_path_factory, points, marks, header):
    separator, decimal = marks
    rows = [("x", "y")] * header + [(f"{x:.2f}", f"{y:.2f}") for x, y in points]
    text = "\n".join(separator.join(row).replace(".", decimal) for row in rows)
    (labels,) = read(tmp_path_factory.getbasetemp(), "a.csv", text)
    assert heads(labels)[""] == pytest.approx(np.ravel(points), abs=0.006)


@settings(max_examples=300)
@given(
    st.sampled_from(sorted(SAMPLES)),
    st.floats(0, 1),
    st.integers(0, 6),
    st.text('0123-.,;eE"[]{}<>/# \t\r\n\0xy', max_size=4),
)
def test_a_damaged_file_gives_labels_or_one_line(tmp_path_factory, name, where, length, inserted):
    at = int(where * len(SAMPLES[name]))
    text = SAMPLES[name][:at] + inserted + SAMPLES[name][at + length :]
    try:
        entries = read(tmp_path_factory.getbasetemp(), name, text)
    except InputError as error:
        assert name in str(error) and "\n" not in str(error)
    else:
        assert all(m.head or m.box or m.problem for entry in entries for m in entry.marks)

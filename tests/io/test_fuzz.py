"""Every reader, on damaged copies of a good file: it reads them, or says one line that names them.

`MMDGCL_FUZZ_CASES=5000 pytest tests/io/test_fuzz.py` searches for longer.
"""

import io
import json
import os
import random
import re
import struct
import zlib

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from fixtures.box import coco_labels, crowd, write_blank, write_citypersons_mat, write_json
from fixtures.counting import ROOT
from fixtures.media import picture, save_photo, save_video

from mmdgcl.apis.evaluate import evaluate_files
from mmdgcl.checkpoint.models import load_model
from mmdgcl.continual.snapshot import Snapshot
from mmdgcl.errors import InputError
from mmdgcl.io import mat_layout
from mmdgcl.io.boxes.labels import read_truth
from mmdgcl.io.labels.jhu import read_image_labels
from mmdgcl.io.matlab import read_mat_points, read_variables
from mmdgcl.io.media.addresses import read_camera_list
from mmdgcl.io.media.images import read_image
from mmdgcl.io.media.video import read_video
from mmdgcl.io.points.folder import scan_point_folder
from mmdgcl.io.zones import Zones

CASES = int(os.environ.get("MMDGCL_FUZZ_CASES", 60))
TOKEN = re.compile(rb'"[^"]*"|[\w.-]+')
ODD = [
    *b'NaN -1 0 1e999 1e300 1e-320 99999999999999999999999 null true [] {} [[]] "" "0" ""x'.split(),
    *b'"../x" "\\u0000" "\\ud800" "a\\nb" "\xc2\xb2" \xff \x00 \xe2\x80\xa8 &a; *a'.split(),
    b"9" * 5000,
    b"[" * 5000,
    b"",
]


def damaged(data, rng, is_text):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 1, 2, 5])):
        at, choice = rng.randrange(len(data) + 1), rng.random()
        if is_text and choice < 0.8 and (tokens := list(TOKEN.finditer(bytes(data)))):
            token = rng.choice(tokens)
            data[token.start() : token.end()] = rng.choice([*ODD, rng.choice(tokens)[0]])
        elif choice < 0.85:
            data[at : at + 1] = bytes([rng.choice([0, 1, 14, 127, 255, rng.randrange(256)])])
        elif choice < 0.92:
            del data[at : at + rng.randrange(1, 30)]
        else:
            del data[at:]
    return bytes(data)


def fuzz(path, read, is_text=True, cases=CASES):
    good, rng = path.read_bytes(), random.Random(0)
    read()
    refused = 0
    for data in [b"", *(damaged(good, rng, is_text) for _ in range(cases))]:
        path.write_bytes(data)
        try:
            read()
        except InputError as error:
            refused += 1
            assert str(path.parent) in str(error) and "\n" not in str(error)
    assert refused


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


BOX = {"bbox": [10, 20, 30, 90], "vis_ratio": 0.9, "height": 90, "iscrowd": 0}
COCO = json.dumps(coco_labels({"a.jpg": [BOX, [5, 5, 20, 60]], "b.jpg": []}))
RESULTS = json.dumps([{"image_id": 1, "category_id": 1, "bbox": [11, 20, 30, 90], "score": 0.9}])
OURS = dict(version=1, path="a.jpg", width=400, height=200, classes=["person"])
ODGT, ODGT_RESULTS = map(lines, crowd(2, people=2))
PAIRS = {
    "coco": ("truth.json", COCO, RESULTS, "citypersons"),
    "ours": ("truth.json", COCO, lines([OURS | {"boxes": [BOX | {"class": "person", "score": 1}]}]),
             "crowdhuman"),
    "crowdhuman": ("truth.odgt", ODGT, ODGT_RESULTS, "crowdhuman"),
}  # fmt: skip


@pytest.mark.parametrize("side", [0, 1], ids=["labels", "detections"])
@pytest.mark.parametrize("kind", PAIRS)
def test_labels_and_detections_through_to_their_scores(tmp_path, kind, side):
    name, *texts, protocol = PAIRS[kind]
    paths = [tmp_path / name, tmp_path / "found.json"]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    fuzz(paths[side], lambda: evaluate_files(*paths, protocol, jaccard=True))


@pytest.mark.parametrize("name", ["a.txt", "data.yaml"])
def test_yolo(tmp_path, name):
    write_blank(tmp_path / "a.jpg")
    (tmp_path / "a.txt").write_text("0 0.5 0.5 0.1 0.4\n1 0.2 0.3 0.1 0.2\n")
    (tmp_path / "data.yaml").write_text("path: here\nnames:\n  0: person\n  1: car\n")
    fuzz(tmp_path / name, lambda: read_truth(tmp_path))


def test_citypersons(tmp_path):
    rows = [[1, 10, 20, 30, 90, 7, 10, 20, 30, 45]] * 2
    mat = write_citypersons_mat(tmp_path / "anno_val.mat", {"ulm_1.png": rows, "ulm_2.png": []})
    fuzz(mat, lambda: read_truth(mat), is_text=False, cases=5 * CASES)
    box = {"label": "pedestrian", "bbox": [1, 2, 30, 90], "bboxVis": [1, 2, 30, 45]}
    record = {"imgWidth": 2048, "imgHeight": 1024, "objects": [box]}
    path = write_json(tmp_path / "val/ulm/ulm_1_gtBboxCityPersons.json", record)
    fuzz(path, lambda: read_truth(path.parent))


POINTS = {
    "a.csv": "image;x;y;class\na.jpg;10,5;20;head\na.jpg;30;40;head\n",
    "a.txt": "10 20\n30.5 40\n",
    "a.json": '{"imageHeight": 200, "imageWidth": 400, "shapes": [{"label": "head", '
    '"shape_type": "rectangle", "points": [[10, 20], [30, 40]]}]}',
    "all.json": json.dumps(coco_labels({"a.jpg": [BOX | {"keypoints": [5, 6, 2]}, [1, 2, 3, 4]]})),
    "all.xml": '<?xml version="1.0" encoding="utf-8"?><annotations><image name="a.jpg" '
    'width="400" height="200"><points label="head" points="1,2;30,40"/>'
    '<box label="head" xtl="1" ytl="2" xbr="9" ybr="9"/></image></annotations>',
}


@pytest.mark.parametrize("name", POINTS)
def test_points(tmp_path, name):
    write_blank(tmp_path / "a.jpg")
    (tmp_path / name).write_text(POINTS[name])

    def read():
        scan = scan_point_folder(tmp_path)
        if scan.faults:
            raise InputError(scan.faults[0])
        assert all(((xy >= 0) & (xy < (400, 200))).all() for xy in scan.points.values())

    fuzz(tmp_path / name, read)


def test_zones(tmp_path):
    path = tmp_path / "zones.json"
    path.write_bytes((ROOT / "tests/samples/zones_v1.json").read_bytes())
    fuzz(path, lambda: Zones(path))


def test_jhu(tmp_path):
    (tmp_path / "image_labels.txt").write_text("0001,161,stadium,0,0\n0002,45,street,3,1\n")
    fuzz(tmp_path / "image_labels.txt", lambda: read_image_labels(tmp_path / "image_labels.txt"))


def test_camera_lists(tmp_path):
    (tmp_path / "cameras.txt").write_text("north=rtsp://127.0.0.1:554/a\ndesk=webcam:0\n")
    fuzz(tmp_path / "cameras.txt", lambda: read_camera_list(tmp_path / "cameras.txt"))


EVERY_KIND = {
    "image_info": np.array([{"location": np.ones((3, 2)), "number": 3}], object),
    "text": "some words",
    "complex": np.array([1j]),
    "sparse": scipy.sparse.eye(3, format="csc"),
    "flags": np.array([True, False]),
    "nothing": np.empty((0, 0), object),
}


@pytest.mark.parametrize("form", ["4", "5", "compressed"])
def test_matlab(tmp_path, form):
    variables = {"annPoints": np.ones((3, 2))} if form == "4" else EVERY_KIND
    options = {"do_compression": True} if form == "compressed" else {"format": form}
    scipy.io.savemat(tmp_path / "a.mat", variables, **options)
    assert read_mat_points(tmp_path / "a.mat").tolist() == [[1, 1]] * 3
    fuzz(tmp_path / "a.mat", lambda: read_mat_points(tmp_path / "a.mat"), False, 10 * CASES)


def test_a_matlab_file_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(mat_layout, "MAX_MAT_BYTES", 2**20)
    header = io.BytesIO()
    scipy.io.savemat(header, {})
    packed = zlib.compress(bytes(2**21))
    (tmp_path / "a.mat").write_bytes(
        header.getvalue() + struct.pack("=II", 15, len(packed)) + packed
    )
    with pytest.raises(InputError, match="more than 1 MiB"):
        read_variables(tmp_path / "a.mat")


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "gif", "bmp"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_photos(tmp_path, suffix):
    path = save_photo(tmp_path / f"a.{suffix}", picture(12, 16), orientation=6)
    fuzz(path, lambda: read_image(path), is_text=False)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi", "ts"])
def test_videos(tmp_path, suffix):
    path = save_video(tmp_path / f"a.{suffix}", [picture(16, 16, seed) for seed in range(4)])
    fuzz(path, lambda: list(read_video(path)), is_text=False)


@pytest.mark.parametrize(
    "name", ["counter_v1.pth", "counter_v1.safetensors", "snapshot_v1.safetensors"]
)
def test_weights(tmp_path, name):
    path = tmp_path / name
    path.write_bytes((ROOT / "tests/samples" / name).read_bytes())
    read = Snapshot.load if name.startswith("snapshot") else load_model
    fuzz(path, lambda: read(path), is_text=False, cases=CASES // 6)

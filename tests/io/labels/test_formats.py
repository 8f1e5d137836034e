"""One scene, as each tool exports it, must give the same heads and the same boxes."""

import contextlib
import json
import re

import numpy as np
import pytest
from fixtures.box import write_blank

from mmdgcl.errors import InputError
from mmdgcl.io.boxes.labels import read_box_folder, read_truth
from mmdgcl.io.labels.formats import FORMATS
from mmdgcl.io.points.folder import scan_point_folder

# On a.png, 400x200.
BOXES = [(40, 20, 20, 24), (300, 150, 20, 24)]
HEADS = [(50, 32), (310, 162)]
LS_SIZE = {"original_width": 400, "original_height": 200}
UPLOAD = "/data/upload/3/9f3c01ab-a.png"


def each(template, between="\n"):
    """The template for each box, given its corner, size, far corner, centre and fractions."""
    return between.join(
        template.format(
            **dict(x=x, y=y, w=w, h=h, r=x + w, b=y + h, cx=cx, cy=cy),
            **dict(fx=x / 400, fy=y / 200, fr=(x + w) / 400, fb=(y + h) / 200),
            yolo=f"{cx / 400} {cy / 200} {w / 400} {h / 200}",
        )
        for (x, y, w, h), (cx, cy) in zip(BOXES, HEADS, strict=True)
    )


def listed(make):
    return [make(*box) for box in BOXES]


def percent(x, y, w, h):
    return dict(x=x / 4, y=y / 2, width=w / 4, height=h / 2, rectanglelabels=["head"])


def via_region(x, y, w, h):
    shape = dict(name="rect", x=x, y=y, width=w, height=h)
    return dict(shape_attributes=shape, region_attributes={"type": "head"})


def square(x, y, w, h):
    return [[x, y], [x + w, y], [x + w, y + h], [x, y + h]]


def coco(make):
    return {
        "images": [{"id": 0, "file_name": "a.png"}],
        "categories": [{"id": 0, "name": "heads"}, {"id": 1, "name": "head"}],
        "annotations": [dict(image_id=0, category_id=1, iscrowd=0.0, **a) for a in listed(make)],
    }


def cvat(shapes):
    return (
        f'<annotations><image name="a.png" width="400" height="200">{shapes}</image></annotations>'
    )


VIA = {"a.png77": {"filename": "a.png", "size": 77, "regions": listed(via_region)}}
VOTT = {
    "asset": {"name": "a.png", "size": {"width": 400, "height": 200}, "state": 2},
    "regions": listed(
        lambda *box: dict(
            type="RECTANGLE", tags=["head"], points=[dict(x=x, y=y) for x, y in square(*box)]
        )
    ),
}
BOXED = {
    "x-anylabeling/a.json": {
        "shapes": listed(lambda *b: dict(label="head", shape_type="rotation", points=square(*b)))
    },
    "labelme in halves/a.json": {
        "shapes": [
            dict(label="head", group_id=x, points=square(x + shift, y, 8, h))
            for x, y, _, h in BOXES
            for shift in (0, 12)
        ]
    },
    "roboflow/_annotations.coco.json": coco(lambda *box: {"bbox": box}),
    "coco polygons/all.json": coco(
        lambda *box: {"segmentation": [np.ravel(square(*box)).tolist()]}
    ),
    "label studio/export.json": [
        {
            "data": {"image": UPLOAD},
            "annotations": [
                {"was_cancelled": True, "result": []},
                {"result": listed(lambda *box: {"value": percent(*box), **LS_SIZE})},
            ],
        }
    ],
    "label studio, turned/export.json": [
        {
            "data": {"image": "/data/local-files/?d=shots%2Fa.png"},
            "annotations": [
                {
                    "result": listed(
                        lambda x, y, w, h: (
                            LS_SIZE | {"value": percent(x + w, y, h, w) | {"rotation": 90}}
                        )
                    )
                }
            ],
        }
    ],
    "label studio min/export.json": [
        {"id": 1, "image": UPLOAD, "label": listed(lambda *box: percent(*box) | LS_SIZE)}
    ],
    "via/via.json": VIA,
    "via project/via.json": {"_via_settings": {}, "_via_img_metadata": VIA},
    "via csv/via.csv": "filename,file_size,file_attributes,region_count,region_id,"
    "region_shape_attributes,region_attributes\n"
    + each(
        'a.png,77,"{{}}",2,0,"{{""name"":""ellipse"",""cx"":{cx},""cy"":{cy},""rx"":10,""ry"":12}}",'
    ),
    "via 3/via.json": {
        "project": {},
        "attribute": {"1": {"aname": "class", "options": {"0": "head"}}},
        "file": {"5": {"fname": "a.png"}},
        "view": {"1": {"fid_list": ["5"]}},
        "metadata": {f"1_{b[0]}": {"vid": "1", "xy": [2, *b], "av": {"1": "0"}} for b in BOXES},
    },
    "createml/all.json": [
        {
            "image": "a.png",
            "annotations": [
                {"label": "head", "coordinates": dict(x=x, y=y, width=20, height=24)}
                for x, y in HEADS
            ],
        }
    ],
    "supervisely/a.png.json": {
        "size": {"height": 200, "width": 400},
        "objects": listed(
            lambda *box: dict(
                classTitle="head", geometryType="rectangle", points={"exterior": square(*box)[::2]}
            )
        ),
    },
    "vott/1f2e-asset.json": VOTT,
    "vott export/all.json": {"tags": [], "assets": {"1f2e": VOTT}},
    "nwpu/a.json": {"points": HEADS, "boxes": listed(lambda x, y, w, h: [x, y, x + w, y + h])},
    "cvat/annotations.xml": cvat(
        each('<mask label="head" rle="0" left="{x}" top="{y}" width="{w}" height="{h}"/>')
    ),
    "cvat, turned/annotations.xml": cvat(
        each('<ellipse label="head" cx="{cx}" cy="{cy}" rx="12" ry="10" rotation="90"/>')
    ),
    "voc/a.xml": "<annotation><filename>old.png</filename><size><width>0</width><height>0</height>"
    + "</size>"
    + each(
        "<object><name>head</name><bndbox><xmin>{x}</xmin><ymin>{y}</ymin><xmax>{r}</xmax>"
        "<ymax>{b}</ymax></bndbox></object>"
    )
    + "</annotation>",
    "yolo/a.txt": each("0 {yolo}"),
    "yolo polygons/a.txt": each("0 {fx} {fy} {fr} {fy} {fr} {fb} {fx} {fb}"),
    "tensorflow/all.csv": "filename,width,height,class,xmin,ymin,xmax,ymax\n"
    + each("a.png,400,200,head,{x},{y},{r},{b}"),
    "retinanet/all.csv": each("a.png,{x},{y},{r},{b},head"),
    "makesense/all.csv": each("7,{x},{y},{w},{h},a.png,400,200"),
    "corners/a.csv": "x;y;w;h\n" + each("{x};{y};{w};{h}"),
    "centres/a.csv": "x_center,y_center,width,height\n" + each("{cx},{cy},{w},{h}"),
}
POINTS = {
    "makesense/all.csv": each("1,{cx},{cy},a.png,400,200"),
    "half size/all.csv": "image,x,y,width,height\na.png,25,16,200,100\na.png,155,81,200,100",
    "cc labeler/a.json": {
        "human_num": 2,
        "boxes": [],
        "points": [dict(x=x, y=y) for x, y in HEADS],
    },
    "list/a.json": HEADS,
    "misnamed/a.txt": {"shapes": [dict(shape_type="point", points=[xy]) for xy in HEADS]},
    "yolo pose/a.txt": "0 .5 .5 .5 .9 .125 .16 2\n0 .5 .5 .6 .9 .775 .81 1",
    "crowdhuman/all.odgt": {
        "ID": "a",
        "gtboxes": listed(lambda *box: dict(tag="person", hbox=box, fbox=[*box[:2], 30, 90])),
    },
}


def save(folder, case, content):
    write_blank(folder / "a.png")
    path = folder / case.partition("/")[2]
    path.write_text(content if isinstance(content, str) else json.dumps(content, indent=1))
    return path


@pytest.mark.parametrize("case", BOXED)
def test_boxes_serve_as_heads_and_as_ground_truth(tmp_path, case):
    path = save(tmp_path, case, BOXED[case])
    scan = scan_point_folder(tmp_path)
    assert not scan.faults and not scan.skipped
    np.testing.assert_allclose(scan.points[tmp_path / "a.png"], HEADS, atol=1e-3)
    for truth in read_truth(path), read_truth(tmp_path), read_box_folder(tmp_path)[0]:
        np.testing.assert_allclose(truth.xywh, BOXES, atol=1e-3)
        assert [name[:2] for name in truth.names] == ["a."] or "shots" in truth.names[0]


@pytest.mark.parametrize("case", POINTS)
def test_points(tmp_path, case):
    save(tmp_path, case, POINTS[case])
    scan = scan_point_folder(tmp_path)
    assert not scan.faults
    np.testing.assert_allclose(scan.points[tmp_path / "a.png"], HEADS, atol=1e-3)


def test_every_format_has_a_name_of_its_own():
    assert len({row.name for row in FORMATS}) == len(FORMATS)


@pytest.mark.parametrize("case", [*BOXED, *(f"points {case}" for case in POINTS)])
def test_a_damaged_export_gives_heads_or_one_line(tmp_path, case):
    path = save(tmp_path, case, BOXED.get(case) or POINTS[case.removeprefix("points ")])
    good, rng = path.read_text(), np.random.default_rng(0)
    odd = ["", "null", "[]", "{}", '""', '"x"', "-1", "1e999", "1e300", "nan", "0"]
    tokens = list(re.finditer(r'"[^"]*"|[\w.-]+', good))
    for _ in range(25):
        token = tokens[rng.integers(len(tokens))]
        path.write_text(good[: token.start()] + rng.choice(odd) + good[token.end() :])
        scan = scan_point_folder(tmp_path)
        assert all("\n" not in fault for fault in scan.faults)
        assert all(((xy >= 0) & (xy < (400, 200))).all() for xy in scan.points.values())
        with contextlib.suppress(InputError):
            assert np.isfinite(read_truth(tmp_path).xywh).all()


def test_a_turned_region_keeps_its_shape(tmp_path):
    region = '<box label="ignore" xtl="100" ytl="90" xbr="200" ybr="110" rotation="90"/>'
    save(tmp_path, "/a.xml", cvat(region + '<points label="head" points="300,150"/>'))
    (mask,) = scan_point_folder(tmp_path).masks[tmp_path / "a.png"]
    np.testing.assert_allclose(mask, [(160, 50), (160, 150), (140, 150), (140, 50)])


def test_a_cvat_project_with_one_name_in_two_subsets(tmp_path):
    images = ""
    for subset, x in ("Train", 300), ("Validation", 350), ("night", 390):
        write_blank(tmp_path / f"images/{subset}/a.png")
        images += f'<image name="a.png" subset="{subset}"><points points="{x},150"/></image>'
    (tmp_path / "annotations.xml").write_text(f"<annotations>{images}</annotations>")
    scan = scan_point_folder(tmp_path)
    found = {i.parent.name: (xy[0, 0], scan.splits.get(i)) for i, xy in scan.points.items()}
    assert found == {"Train": (300, "train"), "Validation": (350, "val"), "night": (390, None)}


def test_a_mot_sequence(tmp_path):
    (tmp_path / "gt").mkdir()
    rows = ["1,1,40,20,30,90,1,1,0.5", "1,2,90,20,30,90,0,7,1", "3,3,9,9,90,40,0,3,1"]
    (tmp_path / "gt/gt.txt").write_text("\n".join(rows))
    assert list(read_truth(tmp_path / "gt/gt.txt").ids) == [1, 2, 3]
    (tmp_path / "seqinfo.ini").write_text("[Sequence]\nseqLength=4\nimWidth=400\nimHeight=200\n")
    (tmp_path / "det.txt").write_text("1,-1,40,20,30,90,0.9")
    people = read_truth(tmp_path).people()
    assert people.names[3] == "000004.jpg" and people.sizes_hw.tolist() == [[200, 400]] * 4
    assert (people.ignore.tolist(), people.visibility.tolist()) == ([False, True], [0.5, 1])


@pytest.mark.parametrize("named", ["valid", "valid/labels", "valid/images"])
def test_a_yolo_split_by_any_of_its_folders(tmp_path, named):
    root = tmp_path / "sets/one"
    write_blank(root / "valid/images/a.png")
    (root / "valid/labels").mkdir()
    (root / "valid/labels/a.txt").write_text(each("0 {yolo}").replace("0 ", "1 ", 1))
    (tmp_path / "sets/data.yaml").write_text("names: [car, person]")
    people = read_truth(root / named).people()
    assert (people.ids, people.xywh.tolist()) == (["a"], [list(BOXES[0])])


def test_pascal_voc_as_downloaded(tmp_path):
    xml = BOXED["voc/a.xml"].replace("</name>", "</name><difficult>1</difficult>", 1)
    for name, text in {"Annotations/a.xml": xml, "ImageSets/Main/head_val.txt": "7 1"}.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    assert read_truth(tmp_path / "Annotations").ignore.tolist() == [True, False]
    write_blank(tmp_path / "JPEGImages/a.jpg")
    for folder in tmp_path, tmp_path / "Annotations":
        truth = read_truth(folder)
        assert (truth.names, truth.sizes_hw.tolist()) == (["a.jpg"], [[200, 400]])
    scan = scan_point_folder(tmp_path)
    assert not scan.faults and [len(xy) for xy in scan.points.values()] == [2]


@pytest.mark.parametrize(("place", "images"), [("groups", 120), ("platform", 180)])
def test_real_places(real_data, place, images):
    scan = scan_point_folder(real_data / "places" / place)
    assert not scan.faults and len(scan.points) == images
    if place == "groups":
        boxes = sum(p.read_text().count("<bndbox>") for p in real_data.glob("places/groups/A*/*"))
        assert sum(map(len, scan.points.values())) == boxes


def test_real_mot_labels(real_data):
    path = real_data / "places/pets/gt.txt"
    truth = read_truth(path)
    assert len(truth.ids) == 795 and len(truth.xywh) == len(path.read_text().split())

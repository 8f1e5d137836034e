"""Files that would score like a very bad detector are refused, and each remedy works."""

import json
import re

import numpy as np
import pytest
from fixtures.box import coco_labels, write_blank, write_json, write_lines

from mmdgcl.cli.main import main

WIDTH, HEIGHT, IMAGES = 1280, 720, 40
RNG = np.random.default_rng(0)
# Four people an image, each in a column of their own. The detector misses the last: MR^-2 is 25.
PEOPLE = {
    f"{IMAGES - i}.jpg": [
        [300 * k + int(RNG.integers(50, 250)), int(RNG.integers(50, 500)), 2 * n, 5 * n]
        for k, n in enumerate(RNG.integers(12, 30, 4).tolist())
    ]
    for i in range(IMAGES)
}
LABELS = coco_labels(PEOPLE, ("person", "car"), (HEIGHT, WIDTH))
RESULTS = [
    {"image_id": i, "category_id": 1, "bbox": [x + 1, y - 1, w, h], "score": RNG.uniform(0.5, 1)}
    for i, boxes in enumerate(PEOPLE.values(), 1)
    for x, y, w, h in boxes[:3]
]
FORMATS = {
    "xyxy": lambda x, y, w, h: [x, y, x + w, y + h],
    "cxcywh": lambda x, y, w, h: [x + w / 2, y + h / 2, w, h],
    "xywhn": lambda x, y, w, h: [x / WIDTH, y / HEIGHT, w / WIDTH, h / HEIGHT],
    "xyxyn": lambda *box: FORMATS["xywhn"](*FORMATS["xyxy"](*box)),
    "cxcywhn": lambda *box: FORMATS["xywhn"](*FORMATS["cxcywh"](*box)),
}


def redrawn(records, change):
    return [record | {"bbox": change(*record["bbox"])} for record in records]


@pytest.fixture
def evaluate(tmp_path, capsys):
    """Returns MR^-2, or else the refusal."""

    def run(results, *flags, labels=LABELS):
        files = [
            write_json(tmp_path / name, value) if isinstance(value, list | dict) else value
            for name, value in (("labels.json", labels), ("results.json", results))
        ]
        code = main(["evaluate", *map(str, files), "--subset", "reasonable", "--json", *flags])
        out, run.err = capsys.readouterr()
        return run.err if code else round(json.loads(out)["reasonable"], 6)

    return run


def advice(message):
    return re.search(r"give (--\S+ \w+)\.", message)[1].split()


@pytest.mark.parametrize("name", FORMATS)
def test_boxes_in_another_format(evaluate, name):
    results = redrawn(RESULTS, FORMATS[name])
    assert advice(evaluate(results)) == ["--box-format", name]
    assert evaluate(results, "--box-format", name) == 25


@pytest.mark.parametrize("name", FORMATS)
def test_labels_in_another_format(evaluate, name):
    labels = LABELS | {"annotations": redrawn(LABELS["annotations"], FORMATS[name])}
    # A refusal names one thing at a time, and the words add up.
    words = []
    for _ in range(3):
        flags = ["--labels-are", ",".join(words)] * bool(words)
        if (outcome := evaluate(RESULTS, *flags, labels=labels)) == 25:
            break
        words.append(re.search(r"--labels-are ([a-z,]+)", outcome)[1])
    assert words and outcome == 25


def test_both_files_in_corners(evaluate):
    labels = LABELS | {"annotations": redrawn(LABELS["annotations"], FORMATS["xyxy"])}
    results, stated = redrawn(RESULTS, FORMATS["xyxy"]), ["--labels-are", "xyxy"]
    assert "corners" in evaluate(results, labels=labels)
    flags = advice(evaluate(results, *stated, labels=labels))
    assert evaluate(results, *stated, *flags, labels=labels) == 25


@pytest.mark.parametrize(
    ("change", "scale"),
    [
        pytest.param(lambda x, y, w, h: [x / 2, y / 2, w / 2, h / 2], 0.5, id="resized"),
        pytest.param(lambda x, y, w, h: [x / 2, y / 2 + 140, w / 2, h / 2], 0.5, id="letterbox"),
        pytest.param(lambda x, y, w, h: [x / 4, y / 2, w / 4, h / 2], 0.5, id="stretched"),
        pytest.param(lambda *box: [1.04 * value for value in box], 1.04, id="1333 for 1280"),
    ],
)
def test_boxes_at_the_networks_size(evaluate, change, scale):
    stated = re.search(r"about (\S+) times", evaluate(redrawn(RESULTS, change)))[1]
    assert float(stated) == pytest.approx(scale, rel=0.02)


def test_ids_from_zero(evaluate):
    results = [result | {"image_id": result["image_id"] - 1} for result in RESULTS]
    assert "add 1 to each" in evaluate(results)
    assert "add 1 to each" in evaluate([result for result in results if result["image_id"]])


def test_class_ids_that_are_one_off(evaluate):
    cars = [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 90, 60], "score": 0.1}]
    results = [result | {"category_id": 0} for result in RESULTS] + cars
    assert evaluate(results, *advice(evaluate(results))) == 25
    assert evaluate.err.endswith("Skipped 1 detections of other classes.\n")


def test_ultralytics_ids_are_made_of_file_names(evaluate):
    results = [result | {"image_id": IMAGES + 1 - result["image_id"]} for result in RESULTS]
    assert "give each result its `file_name`" in evaluate(results)
    assert evaluate([r | {"file_name": f"{r['image_id']}.jpg"} for r in results]) == 25
    assert "not in the labels" in evaluate([r | {"file_name": "other.jpg"} for r in results])
    # Where the labels have no such ids, only the names can be meant.
    images = [image | {"id": image["id"] + 100} for image in LABELS["images"]]
    boxes = [box | {"image_id": box["image_id"] + 100} for box in LABELS["annotations"]]
    assert evaluate(results, labels=LABELS | {"images": images, "annotations": boxes}) == 25


@pytest.mark.parametrize(
    ("done", "missed"), [(range(1, 21), 62.5), (range(1, 38), 30.625), (range(1, 41, 2), 62.5)]
)
def test_an_unfinished_run(evaluate, done, missed):
    results = [result for result in RESULTS if result["image_id"] in done]
    assert f"{IMAGES - len(done)} of the 40 labelled images have no record" in evaluate(results)
    assert evaluate(results, "--as-is") == missed


def test_weak_detectors_need_no_flag_and_a_useless_one_needs_one(evaluate):
    assert evaluate(RESULTS) == 25
    assert evaluate.err.endswith("Skipped nothing.\n")
    assert evaluate([result for result in RESULTS if result["score"] > 0.85]) > 70
    assert evaluate([]) == 100
    useless = redrawn(RESULTS, lambda x, y, w, h: [RNG.uniform(0, 1200), 660, 25, 60])
    assert "only 0 of the 32 most confident" in evaluate(useless)
    assert evaluate(useless, "--as-is") == 100


def test_results_as_a_coco_data_set_bring_their_own_ids(evaluate):
    images = [image | {"id": -image["id"]} for image in LABELS["images"]]
    boxes = [r | {"image_id": -r["image_id"], "category_id": 7} for r in RESULTS]
    results = {"images": images, "annotations": boxes, "categories": [{"id": 7, "name": "Person"}]}
    assert evaluate(results) == 25
    assert "the labels go first" in evaluate(LABELS)


@pytest.mark.parametrize("separator", [",", " ", ", "])
def test_mot_detections(evaluate, tmp_path, separator):
    rows = [[r["image_id"], -1, *r["bbox"], r["score"], -1, -1, -1] for r in RESULTS]
    path = tmp_path / "det.txt"
    path.write_text("".join(separator.join(map(str, row)) + "\n" for row in rows))
    assert evaluate(path) == 25
    for line in ("1,-1,20,30,40,100", "1,-1,,30,40,100,1,-1", "1;-1;20,5;30;40;100;0,9"):
        path.write_text(line)
        assert "line 1" in evaluate(path)


def test_ultralytics_text(evaluate, tmp_path):
    (folder := tmp_path / "predict/labels").mkdir(parents=True)
    for result in RESULTS:
        with open(folder / f"{IMAGES + 1 - result['image_id']}.txt", "a") as file:
            print(0, *FORMATS["cxcywhn"](*result["bbox"]), result["score"], file=file)
    assert evaluate(folder) == evaluate(folder.parent) == 25

    images = [{"id": image["id"], "file_name": image["file_name"]} for image in LABELS["images"]]
    assert "--images" in evaluate(folder, labels=LABELS | {"images": images})
    for name in PEOPLE:
        write_blank(tmp_path / name, (HEIGHT, WIDTH))
    assert evaluate(folder, "--images", str(tmp_path), labels=LABELS | {"images": images}) == 25

    (folder / "1.txt").write_text("0 0.5 0.5 0.1 0.2\n")
    assert "save_conf=True" in evaluate(folder)


def test_mot_detections_past_the_last_labelled_person(evaluate, tmp_path):
    truth, found = tmp_path / "gt.txt", tmp_path / "det.txt"
    truth.write_text("1,1,20,30,40,100,1,1,1\n")
    found.write_text("1,-1,20,30,40,100,0.9\n3,-1,20,30,40,100,0.1\n")
    assert "seqLength" in evaluate(found, labels=truth)
    (tmp_path / "seqinfo.ini").write_text("seqLength=3\n")
    assert evaluate(found, labels=truth) == 0


def test_our_own_detections_of_a_video_fit_mot_labels(evaluate, tmp_path):
    truth = tmp_path / "gt.txt"
    truth.write_text("1,1,20,30,40,100,1,1,1\n2,1,400,30,40,100,1,1,1\n")
    video = dict(version=1, path="a.mp4", width=WIDTH, height=HEIGHT, classes=["person"])
    records = [
        video | {"frame": n, "boxes": [{"class": "person", "score": 1, "bbox": [x, 30, 40, 100]}]}
        for n, x in enumerate((20, 400))
    ]
    assert evaluate(write_lines(tmp_path / "found.jsonl", records), labels=truth) == 0


@pytest.mark.parametrize("first", [0, 1])
def test_ultralytics_predictions_on_yolo_labels(evaluate, tmp_path, first):
    """Its releases number the classes from 0 or from 1."""
    folder = tmp_path / "yolo"
    for name, boxes in PEOPLE.items():
        lines = ("1 {} {} {} {}\n".format(*FORMATS["cxcywhn"](*box)) for box in boxes)
        write_blank(folder / name, (HEIGHT, WIDTH)).with_suffix(".txt").write_text("".join(lines))
    (folder / "classes.txt").write_text("car\nperson\n")
    results = [r | {"image_id": IMAGES + 1 - r["image_id"]} for r in RESULTS]
    results = [r | {"category_id": first + 1} for r in results]
    results.append({"image_id": 1, "category_id": first, "bbox": [0, 0, 90, 60], "score": 0.9})
    assert "--category-id" in evaluate(results, labels=folder)
    flags = advice(evaluate(results, "--category-id", str(first), labels=folder))
    assert evaluate(results, *flags, labels=folder) == 25

"""What detectors share with counters, and crowds past a detector's limit."""

import csv
import json

import numpy as np
import pytest
from fixtures.blobs import save_detector, scene
from fixtures.media import save_photo
from fixtures.stream import http_camera
from fixtures.zone import ZONES

from mmdgcl.apis import DetectInferencer, load_config, load_model
from mmdgcl.checkpoint.models import save_safetensors
from mmdgcl.cli.main import main
from mmdgcl.io.media.images import image_size


@pytest.fixture
def detect(tmp_path, capsys):
    def run(*arguments, limit=100):
        weights, config = save_detector(tmp_path, limit)
        options = ["--weights", weights, "--config", config, "--out-dir", tmp_path, *arguments]
        assert main(["detect", *map(str, options)]) == 0
        return capsys.readouterr().out.splitlines()

    return run


def test_people_are_where_their_feet_are(detect, tmp_path):
    # The top left 48x32 is excluded: one stands in it, and one has only their head in it.
    people = [(10, 30), (35, 60), (80, 128), (150, 90)]
    photo = save_photo(tmp_path / "north/a.png", scene(people))
    record = json.loads(*detect(photo, "--zones", ZONES, "--json", "--overlay"))
    assert (record["count"], len(record["boxes"]), record["view"]) == (3, 3, "north")
    assert record["zones"] == {
        "bar": {"count": 2, "per_m2": 0.16},
        "door": {"count": 1, "per_m2": None},
    }
    assert image_size(tmp_path / "a.png.overlay.jpg") == (128, 192)
    rows = csv.DictReader(detect(photo, "--zones", ZONES, "--csv"))
    assert [(row["zone"], row["count"]) for row in rows] == [
        ("(whole view)", "3"),
        ("bar", "2"),
        ("door", "1"),
    ]
    detector = DetectInferencer(*save_detector(tmp_path), zones=ZONES)
    assert detector(photo)[0].record() == record


def test_a_live_camera_and_a_blank_one(detect):
    people = scene([(30, 60), (90, 90)])
    with http_camera(lambda _: people) as north, http_camera(lambda _: 0 * people) as south:
        cameras = f"north={north.address}/mjpeg", f"south={south.address}/mjpeg"
        records = map(json.loads, detect(*cameras, "--json", "--every", "0.2s", "--duration", "3s"))
    assert {(one["camera"], one["status"], one["count"]) for one in records} == {
        ("north", "ok", 2),
        ("south", "blank", None),
    }


def test_a_crowd_past_the_limit_is_counted_in_tiles_or_marked(detect, tmp_path, caplog):
    feet = np.mgrid[10:400:20, 25:300:30].reshape(2, -1).T
    photo = save_photo(tmp_path / "crowd.png", scene(feet, (300, 400), (20, 8)))
    whole = json.loads(*detect(photo, "--json", limit=50))
    assert (whole["count"], whole["status"]) == (200, "ok")
    assert {tuple(box["bbox"]) for box in whole["boxes"]} == {
        (x - 4, y - 20, 8, 20) for x, y in feet
    }
    assert detect(photo, "--no-tiles", limit=50)[1].split()[:2] == ["50", "saturated"]
    assert caplog.text.count("ran out of boxes") == 1


def test_the_weights_own_threshold_is_the_default(tmp_path):
    weights, config = save_detector(tmp_path)
    model, description = load_model(weights, load_config(config))
    save_safetensors(model, description | {"min_score": 0.3}, own := tmp_path / "own.safetensors")
    faint = scene([(50, 60)], level=102)  # It scores 0.4.
    assert DetectInferencer(weights, config)(faint)[0].count == 0
    assert DetectInferencer(own)(faint)[0].count == 1
    assert DetectInferencer(own, min_score=0.5)(faint)[0].count == 0

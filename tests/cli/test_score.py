import json
from pathlib import Path

import numpy as np
import pytest
from fixtures.box import write_json
from fixtures.counting import write_scene

from mmdgcl.apis import CountInferencer, score_counter
from mmdgcl.checkpoint.models import load_model, save_safetensors
from mmdgcl.cli.main import main

QUICK = ["--full-size", "--precision", "fp32"]
HEADS = {"north/1": 3, "north/2": 0, "north/3": 7, "south/1": 5}
LEFT = {"polygon": [[0, 0], [45, 0], [45, 70], [0, 70]]}
RIGHT = [[45, 0], [90, 0], [90, 70], [45, 70]]


@pytest.fixture(scope="module")
def counter():
    return CountInferencer(precision="fp32", size_range="full")


@pytest.fixture
def heads(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = {Path(f"site/{name}.png"): n for name, n in HEADS.items()}
    return {path: write_scene(path, n, n) for path, n in paths.items()}


@pytest.fixture
def labelled(heads):
    for path, xy in heads.items():
        np.savetxt(path.with_suffix(".csv"), xy, "%.2f", ",", header="x,y", comments="")
    return heads


@pytest.fixture
def score(capsys):
    def run(*args, code=0):
        assert main(["score", *args, "--json", *QUICK]) == code
        out, run.err = capsys.readouterr()
        return {(row["camera"], row["zone"]): row for row in map(json.loads, out.splitlines())}

    return run


def test_points_by_camera_with_the_total_last(labelled, counter, score):
    results = counter(list(labelled))
    errors = np.array([result.count for result in results]) - list(HEADS.values())
    rows = score("site")
    assert list(rows) == [("north", None), ("south", None), (None, None)]
    north, south, total = rows.values()
    assert (north["bias"], south["bias"]) == pytest.approx((errors[:3].mean(), errors[3]))
    assert total["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert total["relative_error"] == pytest.approx(np.abs(errors).sum() / 15)
    assert total["mae_low"] < total["mae"] < total["mae_high"]
    assert total["mae"] <= total["game1"] + 1e-4 and 0 <= total["f1"] <= 1
    assert (south["mae_low"], total["images"], total["people"]) == (None, 4, 3.75)
    assert score.err.splitlines()[-1].startswith("Skipped 0 inputs")
    report = score_counter("site", precision="fp32", size_range="full")
    assert report.total.record() == total


def test_zones_and_excluded_areas_apply_to_the_labels_too(labelled, counter, score):
    views = {
        "north": {"size": [90, 70], "zones": {"[/left]": LEFT}},
        "south": {"size": [90, 70], "exclude": [RIGHT]},
    }
    write_json(Path("zones.json"), {"version": 1, "cameras": views})
    rows = score("site", "--zones", "zones.json")
    true = np.array([(xy[:, 0] < 45).sum() for xy in labelled.values()])
    errors = [result.density[:, :45].sum() for result in counter(list(labelled))] - true
    left, south = rows["north", "[/left]"], rows["south", None]
    assert (left["people"], south["people"]) == pytest.approx((true[:3].mean(), true[3]))
    assert (left["bias"], south["bias"]) == pytest.approx((errors[:3].mean(), errors[3]), abs=1e-3)
    assert main(["score", "site", "--zones", "zones.json", *QUICK]) == 0


def test_a_table_of_counts(heads, counter, score):
    Path("site/counts.csv").write_text("image;people\nnorth/1.png;3\nsouth/1.png;5\n")
    errors = [result.count for result in counter(list(heads)[::3])] - np.array([3, 5])
    total = score("site")[None, None]
    assert total["mae"] == pytest.approx(np.abs(errors).mean())
    assert total["game1"] is total["f1"] is None
    assert "2 without a count in counts.csv" in score.err
    assert score("site/counts.csv")[None, None] == total
    assert score("site", "--unlabelled-is-empty")[None, None]["people"] == 2


def test_a_table_of_counts_by_zone(heads, counter, score):
    Path("site/counts.csv").write_text("image,camera,zone,count\nnorth/3.png,Main gate,Left,4\n")
    score("site", code=1)
    assert "give --zones" in score.err
    views = {"Main gate": {"size": [90, 70], "zones": {"left": LEFT}}}
    write_json(Path("zones.json"), {"version": 1, "cameras": views})
    row = score("site", "--zones", "zones.json")["Main gate", "left"]
    expected = counter("site/north/3.png")[0].density[:, :45].sum() - 4
    assert row["bias"] == pytest.approx(expected, abs=1e-3)


def test_dated_frames_name_their_cameras_and_a_damaged_one_is_skipped(tmp_path, score):
    names = [f"{camera}-2024013{day}0915.png" for camera in (1, 2) for day in (0, 1)]
    for name in names:
        write_scene(tmp_path / name, 0, 1)
    (tmp_path / names[0]).write_bytes(b"damaged")
    (tmp_path / "true.csv").write_text("image,count\n" + "".join(f"{n},1\n" for n in names))
    rows = score(str(tmp_path), code=1)
    assert {camera: row["images"] for (camera, _), row in rows.items()} == {"1": 1, "2": 2, None: 3}
    assert "1 unreadable" in score.err.splitlines()[-1]


def test_how_often_the_range_held(heads):
    model, description = load_model()
    spread = {"relative": 0.0, "root": 0.0, "constant": 2.0}
    save_safetensors(model, description | {"count_range": spread}, Path("ranged.safetensors"))
    results = CountInferencer("ranged.safetensors", "fp32")(list(heads)[:3])
    true = [results[0].high, results[1].high + 1, results[2].low]
    rows = (f"{result.path},{count}\n" for result, count in zip(results, true, strict=True))
    Path("site/counts.csv").write_text("image,count\n" + "".join(rows))
    scores = score_counter("site", "ranged.safetensors", precision="fp32").total
    assert scores.values["range_held"] == pytest.approx(2 / 3)

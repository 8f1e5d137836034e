"""A count's range, in each output. The ranges are worked out by hand."""

import csv
import json

import pytest
import torch
from fixtures.counting import ROOT
from fixtures.media import picture, save_photo
from fixtures.zone import ZONES

from mmdgcl.apis import CountInferencer, load_model
from mmdgcl.checkpoint.models import save_safetensors
from mmdgcl.cli.main import main
from mmdgcl.inference.counting_engine import CountingEngine
from mmdgcl.structures import CountMap

PLAIN = ROOT / "tests/samples/counter_v1.safetensors"


@pytest.fixture(scope="module")
def calibrated(tmp_path_factory):
    model, description = load_model(PLAIN)
    path = tmp_path_factory.mktemp("range") / "calibrated.safetensors"
    spread = {"relative": 0.2, "root": 0.0, "constant": 1.0}
    save_safetensors(model, description | {"count_range": spread}, path)
    return path


@pytest.fixture
def count(calibrated, tmp_path, monkeypatch, capsys):
    """Runs the command on a photo with 2,523 people, evenly spread."""
    even = CountMap(torch.full((64, 96), 2523 / 6144), 1, (0, 0, 0, 0), (64, 96))
    monkeypatch.setattr(CountingEngine, "count_all", lambda self, images: [even])
    photo = save_photo(tmp_path / "north/a.png", picture(64, 96))

    def run(*options, weights=calibrated):
        assert main(["count", *map(str, [photo, "--weights", weights, *options])]) == 0
        return capsys.readouterr().out.splitlines()

    return run


def test_a_table_is_rounded_and_the_other_formats_are_not(count):
    # The margin is 0.2 * 2523 + 1 = 505.6.
    header, row = map(str.split, count())
    assert (header[:3], row[:3]) == (["count", "low", "high"], ["2500", "2000", "3100"])
    record = json.loads(*count("--json"))
    assert (record["count"], record["low"], record["high"]) == (2523, 2018, 3028)
    header, row = csv.reader(count("--csv"))
    assert header == ["path", "count", "status", "low", "high"]
    assert row[1:] == ["2523.0", "ok", "2018", "3028"]


def test_each_zone_has_its_own_range(count):
    # The door is half of the picture: 1261.5, with a margin of 253.3.
    door = json.loads(*count("--json", "--zones", ZONES))["zones"]["door"]
    assert (door["count"], door["low"], door["high"]) == (1261.5, 1009, 1514)
    assert count("--zones", ZONES)[-1].split()[:4] == ["1300", "1000", "1600", "door"]
    header, *_, row = csv.reader(count("--csv", "--zones", ZONES))
    assert header == ["path", "zone", "count", "per_m2", "status", "view", "low", "high"]
    assert row[-3:] == ["north", "1009", "1514"]


def test_no_range_without_a_calibration_or_at_another_size(count, calibrated):
    assert count(weights=PLAIN)[1].split()[:2] == ["2523.0", "ok"]
    assert json.loads(*count("--json", "--full-size"))["low"] is None
    (result,) = CountInferencer(calibrated, size_range=(64, 64))(picture())
    assert (result.low, result.high) == (None, None)

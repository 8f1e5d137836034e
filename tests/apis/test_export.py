import json

import numpy as np
import onnxruntime
import pytest
from fixtures.counting import ROOT, write_scene

from mmdgcl.cli.main import main
from mmdgcl.inference.counting_engine import CountingEngine
from mmdgcl.io.media.images import read_image

SAMPLE = ROOT / "tests/samples/counter_v1.pth"


def test_onnx_gives_the_same_count_at_any_size(tmp_path):
    assert main(["export", str(tmp_path / "a.onnx"), "--weights", str(SAMPLE)]) == 0
    session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
    assert json.loads(session.get_modelmeta().custom_metadata_map["mmdgcl"])["version"] == 1
    assert str(ROOT).encode() not in (tmp_path / "a.onnx").read_bytes()
    engine = CountingEngine(SAMPLE, "fp32")
    # Inside the size range, below it, and above it; wide and tall.
    for size_wh in [(64, 48), (51, 97), (23, 9), (1, 1), (411, 300), (200, 700)]:
        write_scene(tmp_path / "a.png", 0, 9, size_wh)
        image = read_image(tmp_path / "a.png")
        count, cells = session.run(None, {"image": image})
        expected = engine(image)
        assert expected.count > 0 and cells.shape == expected.cells.shape
        assert count == pytest.approx(expected.count, rel=1e-3)


def test_the_stored_graph_still_runs():
    image = np.random.RandomState(0).randint(0, 256, (48, 64, 3), np.uint8)
    session = onnxruntime.InferenceSession(SAMPLE.with_suffix(".onnx"))
    expected = CountingEngine(SAMPLE, "fp32")(image).count
    assert session.run(["count"], {"image": image})[0] == pytest.approx(expected, rel=1e-4)


def test_safetensors_store_a_new_size_range(tmp_path):
    path = tmp_path / "a.safetensors"
    assert main(["export", str(path), "--weights", str(SAMPLE), "--size-range", "64", "64"]) == 0
    assert CountingEngine(path)(np.zeros((32, 32, 3), np.uint8)).cells.shape == (16, 16)
    assert main(["export", str(path), "--weights", str(path)]) == 1

import json
import os

import numpy as np
import pytest
import torch
from fixtures.counting import ROOT, write_scene
from fixtures.one_stage import NMS, RESIZE, tiny_detector
from mmengine.config import Config
from scipy.spatial.distance import cdist

from mmdgcl.apis import DetectInferencer, load_model
from mmdgcl.apis.export import export
from mmdgcl.checkpoint.models import save_safetensors
from mmdgcl.cli.main import main
from mmdgcl.errors import InputError
from mmdgcl.inference.counting_engine import CountingEngine
from mmdgcl.io.media.images import read_image
from mmdgcl.models.counting import CrowdCounter

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
onnxruntime = pytest.importorskip("onnxruntime")

SAMPLE = ROOT / "tests/samples/counter_v1.pth"
SPREAD = {"a": 0.25}


def metadata(session):
    return json.loads(session.get_modelmeta().custom_metadata_map["mmdgcl"])


@pytest.fixture
def calibrated(tmp_path):
    model, description = load_model(SAMPLE)
    save_safetensors(model, description | {"count_range": SPREAD}, tmp_path / "in.safetensors")
    return tmp_path / "in.safetensors"


def test_onnx_gives_the_same_count_at_any_size(tmp_path, calibrated):
    assert main(["export", str(tmp_path / "a.onnx"), "--weights", str(calibrated)]) == 0
    session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
    stored = metadata(session)
    assert (stored["version"], stored["count_range"], stored["size_range"]) == (
        1,
        SPREAD,
        [32, 128],
    )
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


@pytest.mark.parametrize(
    ("size_range", "kept"), [(None, True), ((32, 128), True), ((64, 64), False), ("full", False)]
)
def test_only_another_size_range_voids_the_calibration(tmp_path, calibrated, size_range, kept):
    description = load_model(export(calibrated, tmp_path / "a.safetensors", size_range))[1]
    assert description.get("count_range") == (SPREAD if kept else None)


def test_only_an_unchanged_export_of_the_same_weights_is_replaced(tmp_path, calibrated):
    path = tmp_path / "a.safetensors"
    whole = export(SAMPLE, path).stat().st_size
    half = export(SAMPLE, path, half=True).read_bytes()
    assert len(half) < whole
    with pytest.raises(InputError, match="Choose another name, or delete it"):
        export(calibrated, path)
    assert path.read_bytes() == half
    path.unlink()
    assert export(calibrated, path) == path


def test_a_counter_supplies_its_own_graph_and_a_wrong_one_is_refused(tmp_path, monkeypatch):
    def brightness(self, image):
        cells = image[0].float() / 255
        return cells.sum(1).sum(), cells

    def branching(self, image):
        count, cells = brightness(self, image)
        return count * (2 if image.shape[1] > 400 else 1), cells

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(CrowdCounter, "export_graph", branching)
    with pytest.raises(InputError, match="for images of any size"):
        export(SAMPLE)
    assert not list(tmp_path.iterdir())
    monkeypatch.setattr(CrowdCounter, "export_graph", brightness)
    assert export(SAMPLE).name == "counter.onnx"
    white = {"image": np.full((5, 7, 3), 255, np.uint8)}
    assert onnxruntime.InferenceSession("counter.onnx").run(["count"], white)[0] == 35


def saved_detector(path, *args, **changes):
    model, description = tiny_detector(*args, **changes)
    save_safetensors(model, description | {"min_score": 0.3}, path)
    return path


def smooth(height, width):
    """Noise would make the result hang on how each library rounds a resized pixel."""
    coarse = torch.rand(1, 3, 9, 9, generator=torch.Generator().manual_seed(height)) * 255
    image = torch.nn.functional.interpolate(coarse, (height, width), mode="bilinear")
    return image[0].permute(1, 2, 0).byte().contiguous().numpy()


@pytest.mark.parametrize(
    ("kind", "steps"),
    [
        ("gfl", [RESIZE]),
        ("retina", [RESIZE]),
        ("fcos", [dict(RESIZE, keep_ratio=False)]),
        ("atss", [RESIZE]),
        ("detr", [dict(RESIZE, backend="pillow")]),
    ],
)
def test_onnx_gives_the_inferencers_boxes_at_any_size(tmp_path, kind, steps):
    weights = saved_detector(tmp_path / "in.safetensors", kind, steps)
    assert main(["export", str(tmp_path / "a.onnx"), "--weights", str(weights)]) == 0
    session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
    assert (metadata(session)["classes"], metadata(session)["min_score"]) == (
        ["car", "person"],
        0.3,
    )
    detector = DetectInferencer(weights, classes="all", min_score=0, precision="fp32", tiles=False)
    for size in [(96, 160), (211, 130), (31, 45), (100, 400)]:
        (expected,) = detector(smooth(*size))
        boxes, scores, labels = session.run(None, {"image": smooth(*size)})
        assert len(expected) > 5 and abs(len(boxes) - len(expected)) <= 2
        assert (np.diff(scores) <= 0).all()
        ours = np.column_stack([boxes, 200 * scores, 9 * labels])
        theirs = np.column_stack([expected.xyxy, 200 * expected.scores, 9 * expected.labels])
        # The first size needs no resizing. At the others, OpenCV rounds some pixels differently,
        # and a near tie at the cut may go either way.
        pixels, share = (0.01, 1) if size == (96, 160) else (1, 0.9)
        assert (cdist(theirs, ours, "chebyshev").min(1) < pixels).mean() >= share


def test_a_detector_that_finds_nobody_gives_empty_outputs(tmp_path):
    settings = dict(NMS, score_thr=0.999, min_bbox_size=0)
    weights = saved_detector(tmp_path / "in.safetensors", "gfl", test_cfg=settings)
    session = onnxruntime.InferenceSession(export(weights, tmp_path / "a.onnx"))
    assert [x.shape for x in session.run(None, {"image": smooth(50, 60)})] == [(0, 4), (0,), (0,)]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (dict(test_cfg=dict(NMS, nms=dict(type="soft_nms", iou_threshold=0.5))), "not plain NMS"),
        (dict(steps=[RESIZE, dict(type="Pad", size_divisor=64)]), "has a Pad"),
        (dict(bbox_head=dict(type="YOLOXHead", num_classes=2, in_channels=32)), "its YOLOXHead"),
        (dict(kind="detr", type="ConditionalDETR"), "it is a ConditionalDETR"),
    ],
)
def test_other_detectors_are_refused_and_go_to_safetensors(tmp_path, changes, cause):
    weights = saved_detector(tmp_path / "in.safetensors", **{"kind": "gfl"} | changes)
    with pytest.raises(InputError, match=f"{cause}.*safetensors"):
        export(weights, tmp_path / "a.onnx")
    before, after = (load_model(x) for x in (weights, export(weights, tmp_path / "a.safetensors")))
    assert json.dumps(before[1]) == json.dumps(after[1])
    torch.testing.assert_close(before[0].state_dict(), after[0].state_dict(), rtol=0, atol=0)


def test_mmdetections_checkpoint_needs_its_config_for_the_last_time(tmp_path):
    model, description = tiny_detector("retina")
    torch.save({"state_dict": model.state_dict()}, tmp_path / "a.pth")
    parts = {key: description[key] for key in ("model", "test_pipeline")}
    parts |= dict(default_scope="mmdet", metainfo=dict(classes=("car", "person")))
    Config(parts).dump(tmp_path / "a.py")
    out, weights, config = (str(tmp_path / f"a.{end}") for end in ("safetensors", "pth", "py"))
    assert main(["export", out, "--weights", weights, "--config", config, "--full-size"]) == 1
    assert main(["export", out, "--weights", weights, "--config", config]) == 0
    found, expected = (
        DetectInferencer(*files, min_score=0)(smooth(60, 80))[0].xyxy
        for files in ([out], [weights, config])
    )
    assert len(expected) and np.array_equal(found, expected)

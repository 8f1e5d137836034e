"""What the model card promises of the bundled models."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.ops import box_convert, box_iou

from mmdgcl.apis.export import export
from mmdgcl.checkpoint.description import describe
from mmdgcl.checkpoint.ready import weights_path
from mmdgcl.checkpoint.weights import read_weights
from mmdgcl.datasets.crowds import ShanghaiTechDataset
from mmdgcl.engine.config import load_config
from mmdgcl.inference.count import CountInferencer
from mmdgcl.inference.counting_engine import CountingEngine
from mmdgcl.inference.detect import DetectInferencer
from mmdgcl.io.media.images import read_image


@pytest.fixture(scope="module")
def engine():
    return CountingEngine()


@pytest.fixture(scope="module")
def scenes(real_data):
    root = str(real_data / "ShanghaiTech")
    dataset = ShanghaiTechDataset("B", "test", data_root=root, indices=6)
    infos = map(dataset.get_data_info, range(len(dataset)))
    return [(read_image(info["img_path"]), len(info["points"])) for info in infos]


@pytest.mark.parametrize(
    ("name", "config"),
    [("bundled", "compact/multi_scale"), ("bundled_detector", "pedestrian/gfl_convnext")],
)
def test_it_is_small_and_is_the_configs_model(name, config):
    assert weights_path(name).stat().st_size <= 15e6
    stored = read_weights(name)["meta"]["mmdgcl"]["model"]
    assert json.dumps(stored) == json.dumps(describe(load_config(config).model)["model"])


@pytest.mark.parametrize("grain", [1, 3])
def test_static_is_empty(engine, grain):
    noise = np.random.default_rng(0).integers(0, 256, (480 // grain, 640 // grain), np.uint8)
    assert engine(np.asarray(Image.fromarray(noise).resize((640, 480)).convert("RGB"))).count < 5


@pytest.mark.parametrize("level", [0, 128, 255])
def test_blank_frames_are_empty(engine, level):
    assert engine(np.full((1080, 1920, 3), level, np.uint8)).count < 0.5


@pytest.mark.parametrize("size_hw", [(1, 1), (7, 13), (333, 101)])
def test_tiny_and_odd_sizes(engine, size_hw):
    result = engine(np.full((*size_hw, 3), 90, np.uint8))
    assert result.count < 0.5 and result.density().shape == size_hw and not len(result.points())


def test_an_empty_room_is_empty(real_data):
    first = next(CountInferencer().stream(real_data / "samples/people_indoors.mp4"))
    assert first.count < 0.5


def test_real_photos_are_counted(engine, scenes):
    errors = [abs(engine(image).count - true) for image, true in scenes]
    assert sum(errors) < 0.12 * sum(true for _, true in scenes)


def test_an_enlarged_photo_counts_alike(engine, scenes):
    changes = [
        engine(np.asarray(Image.fromarray(image).resize((4000, 3000)))).count / engine(image).count
        for image, _ in scenes[:3]
    ]
    assert np.abs(np.subtract(changes, 1)).mean() < 0.1


def test_tiles_agree_with_the_whole(scenes):
    engine = CountingEngine(size_range="full")
    whole = engine(scenes[0][0]).count
    engine.model.tile = 704
    assert engine(scenes[0][0]).count == pytest.approx(whole, rel=0.002)


def test_one_near_person_counts_one_within_the_range(real_data):
    video = real_data / "samples/people_indoors.mp4"
    # Someone stands at the table in each of these frames.
    results = [each for each in CountInferencer()(video, every=275) if each.frame in (275, 1100)]
    assert [(round(each.count), len(each.points)) for each in results] == [(1, 1)] * 2
    assert all(each.low <= 1 <= each.high <= 2 for each in results)


def test_the_exported_graph_counts_alike(scenes, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    session = onnxruntime.InferenceSession(export(None, tmp_path / "counter.onnx"))
    engine = CountingEngine(precision="fp32")
    for image in (scenes[0][0], np.ascontiguousarray(scenes[1][0][400:733, :421])):
        (count,) = session.run(["count"], {"image": image})
        assert count == pytest.approx(engine(image).count, rel=0.03)


def test_the_detector_finds_the_labelled_people(real_data):
    labels = json.loads((real_data / "pennfudan/val.json").read_text())
    detector, overlaps = DetectInferencer(), []
    for image in labels["images"][:6]:
        xywh = [box["bbox"] for box in labels["annotations"] if box["image_id"] == image["id"]]
        (found,) = detector(real_data / "pennfudan/images" / image["file_name"])
        truth = box_convert(torch.tensor(xywh), "xywh", "xyxy")
        overlaps += box_iou(truth, torch.tensor(found.xyxy)).amax(1).tolist()
    assert np.mean(np.array(overlaps) > 0.5) > 0.85

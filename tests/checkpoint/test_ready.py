"""The ready models, and what a description carries beside its model."""

import hashlib
import re
import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from fixtures.counting import tiny_config, tiny_counter
from huggingface_hub import constants

from mmdgcl.checkpoint import ready
from mmdgcl.checkpoint.description import describe
from mmdgcl.checkpoint.models import load_model, save_safetensors
from mmdgcl.checkpoint.weights import read_weights
from mmdgcl.errors import InputError


@pytest.fixture
def detr_file():
    try:
        return ready.weights_path("detr_r50")
    except InputError as error:
        pytest.skip(str(error))


@pytest.fixture
def offline(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))


def test_detr_gives_the_reference_implementations_boxes(detr_file):
    y, x = np.mgrid[:200, :250]
    rgb = np.stack([x, y, (x // 25 + y // 25) % 2 * 255], -1).astype(np.uint8)
    rgb[np.hypot(x - 90, y - 100) < 50] = (255, 140, 0)
    model, description = load_model("detr_r50")
    from mmdet.structures import DetDataSample

    sample = DetDataSample(metainfo={"img_shape": (200, 250), "scale_factor": (1.0, 1.0)})
    batch = {"inputs": [torch.from_numpy(rgb).permute(2, 0, 1).flip(0)], "data_samples": [sample]}
    with torch.inference_mode():
        found = model.test_step(batch)[0].pred_instances[:2]
    # From DetrForObjectDetection of transformers 5.27, on the same pixels.
    assert [description["classes"][label] for label in found.labels] == ["orange", "apple"]
    assert found.scores.tolist() == pytest.approx([0.853126, 0.010231], abs=1e-4)
    boxes = [[38.433, 66.921, 139.648, 151.237], [0.024, 3.636, 22.534, 39.368]]
    np.testing.assert_allclose(found.bboxes, boxes, atol=0.01)
    assert type(model).__module__.startswith("mmdet.") and "transformers" not in sys.modules


def test_offline_it_says_what_to_fetch_and_where_to_put_it(offline, tmp_path, monkeypatch):
    small = replace(ready.HUB_DETR, sha256=hashlib.sha256(b"weights").hexdigest())
    monkeypatch.setitem(ready.READY, "detr_r50", small)
    with pytest.raises(InputError, match=r"facebook/detr-resnet-50/.*model\.safetensors") as error:
        ready.weights_path("detr_r50")
    place = tmp_path / re.search("save it here as (.*)", str(error.value))[1]
    place.parent.mkdir(parents=True)
    place.write_bytes(b"weigh")
    with pytest.raises(InputError, match="SHA-256 differs"):
        ready.weights_path("detr_r50")
    place.write_bytes(b"weights")
    assert ready.weights_path("detr_r50") == place


def test_detr_opens_by_its_path_and_no_other_detr_is_taken_for_it(detr_file, tmp_path):
    copy = shutil.copyfile(detr_file, tmp_path / "no_suffix")
    assert read_weights(copy)["meta"]["mmdgcl"]["classes"][0] == "person"
    with open(copy, "r+b") as file:
        file.seek(-4, 2)
        file.write(bytes(4))
    with pytest.raises(InputError, match="as published"):
        read_weights(copy)
    copy.unlink()


EXTRAS = {"count_range": {"relative": 0.25, "floor": 1}, "min_score": 0.4}


def test_what_was_measured_stays_with_the_same_model(tmp_path):
    cfg, path = tiny_config("data", "unused"), tmp_path / "a.safetensors"
    save_safetensors(tiny_counter(), describe(cfg.model) | EXTRAS, path)
    save_safetensors(*load_model(path), path)
    # Tuples too, which JSON lacks.
    assert load_model(path)[1] == describe(cfg.model) | EXTRAS
    assert load_model(path, cfg)[1].items() >= EXTRAS.items()
    cfg.model.data_preprocessor.size_range = (64, 64)
    model, description = load_model(path, cfg)
    assert model.data_preprocessor.size_range == (64, 64) and "count_range" not in description


@pytest.mark.parametrize(
    "extra",
    [
        {"count_range": [1]},
        {"count_range": {"a": {"b": 1}}},
        {"count_range": {"a": float("nan")}},
        {"min_score": 50},
        {"min_score": "0.5"},
    ],
)
def test_a_bad_optional_key_is_refused(tmp_path, extra):
    description = describe(tiny_config("data", "unused").model) | extra
    checkpoint = {"state_dict": tiny_counter().state_dict(), "meta": {"mmdgcl": description}}
    torch.save(checkpoint, tmp_path / "a.pth")
    with pytest.raises(InputError, match=rf"{next(iter(extra))} of .*a\.pth"):
        load_model(tmp_path / "a.pth")

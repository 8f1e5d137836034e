"""What the model card promises of the bundled counter."""

import json

import numpy as np
import pytest
from PIL import Image

from mmdgcl.checkpoint.description import describe
from mmdgcl.checkpoint.weights import BUNDLED_PATH, read_weights
from mmdgcl.datasets.crowds import ShanghaiTechDataset
from mmdgcl.engine.config import load_config
from mmdgcl.inference.count import CountInferencer
from mmdgcl.inference.counting_engine import CountingEngine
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


def test_it_is_small_and_is_the_configs_model():
    assert BUNDLED_PATH.stat().st_size <= 15e6
    stored = read_weights("bundled")["meta"]["mmdgcl"]["model"]
    configured = describe(load_config("compact/sha_shb").model)["model"]
    assert stored == json.loads(json.dumps(configured))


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

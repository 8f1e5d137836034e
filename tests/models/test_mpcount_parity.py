"""MPCount against its plain reference implementation, with the same weights."""

import math
import zlib

import numpy as np
import pytest
import torch
from fixtures.counting import yardstick

from mmdgcl.accel import optimize
from mmdgcl.apis import CountInferencer
from mmdgcl.checkpoint.description import build_described, describe
from mmdgcl.checkpoint.mpcount_layout import convert_published
from mmdgcl.checkpoint.weights import load_state
from mmdgcl.engine.config import load_config
from mmdgcl.functional.density import density_from_points

# The reference implementation's values for `seeded_state` and `inputs`.
KNOWN = {
    "count": 2.132197,
    "patches": 0.5251262,
    "loss_density": 18.28472,
    "loss_patch": 12.39426,
    "loss_consistency": 1.929894e-07,
}

both_ways = pytest.mark.parametrize("enabled", [False, True], ids=["plain", "optimized"])


def mpcount(upsampling):
    options = {f"model.{part}.upsampling": upsampling for part in ("neck", "density_head")}
    return build_described(describe(load_config("mpcount/vgg16_sha", options).model), "a test")


def seeded_state(model):
    """Weights from numpy's frozen stream, so that they are the same under every torch."""
    state = {}
    for key, value in model.state_dict().items():
        rng = np.random.RandomState(zlib.crc32(key.encode()))
        noise = torch.tensor(rng.random_sample(value.shape) * 2 - 1, dtype=torch.float32)
        if value.ndim == 4:
            noise = noise.abs() if "density_head" in key else noise
            state[key] = noise * math.sqrt(6 / value[0].numel())
        elif value.ndim == 1:
            state[key] = 0.1 * noise + key.endswith(("weight", "var"))
        else:
            state[key] = 2 * noise if value.ndim else value
    return state


def inputs():
    rng = np.random.RandomState(0)
    clean = rng.randint(0, 256, (2, 3, 48, 64))
    views = np.stack([clean, (0.7 * clean + rng.randint(0, 30, clean.shape))], 1).astype(np.uint8)
    target = np.stack([density_from_points(rng.rand(3, 2) * 30, (48, 64)) for _ in range(2)])
    return torch.tensor(views), torch.tensor(target)[:, None]


def unit(images):
    return images / 127.5 - 1


@pytest.fixture(scope="module", params=["bilinear", "learned"])
def pair(request):
    reference = yardstick()
    published = reference.random_checkpoint(1, learned_upsampling=request.param == "learned")
    return reference, published, mpcount(request.param)


@both_ways
def test_densities_and_patch_scores(pair, enabled):
    reference, published, model = pair
    optimize(model, enabled=enabled)
    load_state(model, convert_published(published)[0], "a test")
    images = inputs()[0][:, 0]
    density, patches = reference.predict(published, unit(images))
    with torch.no_grad():
        samples = model.eval()(list(images), mode="tensor")
    ours = (
        samples[0] if samples[0].shape == density.shape else model.density_head.density(samples[0])
    )
    assert density.sum() > 0
    torch.testing.assert_close(ours, density, rtol=1e-4, atol=1e-5 * float(density.max()))
    torch.testing.assert_close(samples[1], patches, rtol=1e-4, atol=1e-5)


@both_ways
def test_losses_with_dropout(pair, enabled):
    reference, published, model = pair
    optimize(model, enabled=enabled)
    load_state(model, convert_published(published)[0], "a test")
    views, target = inputs()
    with torch.no_grad():
        torch.manual_seed(3)
        state = {key: value.clone() for key, value in published.items()}
        expected = reference.losses(state, unit(views[:, 0]), unit(views[:, 1]), target)
        torch.manual_seed(3)
        losses = model.train().loss(views, target)
    # Rounding can tip an element over the error mask's threshold, which shows on so few pixels.
    for name, value in expected.items():
        assert float(losses[f"loss_{name}"]) == pytest.approx(float(value), rel=1e-3)


def test_a_published_file_gives_the_reference_count(pair, tmp_path):
    reference, published, _ = pair
    torch.save(published, tmp_path / "published.pth")
    image = np.random.RandomState(0).randint(0, 256, (61, 75, 3), np.uint8)
    padded = np.pad(image, ((1, 2), (2, 3), (0, 0)))
    density, _ = reference.predict(published, unit(torch.tensor(padded).permute(2, 0, 1)[None]))
    result = CountInferencer(tmp_path / "published.pth", "fp32", size_range="full")(image)[0]
    assert result.count == pytest.approx(float(density.sum()), rel=1e-4)
    assert result.density.shape == (61, 75)
    assert result.density.sum() == pytest.approx(result.count, rel=1e-5)


@both_ways
def test_known_values(enabled):
    model = optimize(mpcount("bilinear"), enabled=enabled)
    assert sum(weight.numel() for weight in model.parameters()) == 33_211_200
    model.load_state_dict(seeded_state(model))
    model.feature_dropout.p = model.patch_head.dropout.p = 0.0
    views, target = inputs()
    with torch.no_grad():
        cells, patches = model.eval().maps(views[:, 0])
        ours = {"count": cells.sum(), "patches": patches.mean()} | model.train().loss(views, target)
    assert {key: float(ours[key]) for key in KNOWN} == pytest.approx(KNOWN, rel=2e-4)

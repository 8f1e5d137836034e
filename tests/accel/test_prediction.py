"""The rewrites for speed give the answers of the plain way."""

import sys
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from fixtures.counting import tiny_counter, yardstick
from fixtures.media import picture
from fixtures.speed import needs_int8
from torch.utils.flop_counter import FlopCounterMode

from mmdgcl.accel import hardware, prediction, products, winograd
from mmdgcl.checkpoint.description import build_described, describe
from mmdgcl.checkpoint.models import load_model
from mmdgcl.engine.config import load_config
from mmdgcl.errors import InputError
from mmdgcl.functional.penalty import quadratic_penalty
from mmdgcl.inference.counting_engine import CountingEngine
from mmdgcl.io.media.images import read_image
from mmdgcl.models.backbones import VGG16BN
from mmdgcl.models.counting import necks


def flops_and_result(function):
    with FlopCounterMode(display=False) as counter:
        result = function()
    return counter.get_total_flops(), result


@pytest.mark.parametrize("onednn", [False, True])
def test_mpcount_in_tiles_and_bands_equals_the_reference(tmp_path, monkeypatch, onednn):
    # The processor decides which layers take Winograd's way, and which library multiplies.
    monkeypatch.setattr(winograd, "onednn_is_quicker", lambda: False)
    available = torch.backends.mkldnn.is_available()
    monkeypatch.setattr(products, "onednn_is_quicker", lambda: onednn and available)
    monkeypatch.setattr(necks, "_BAND", 1000)
    monkeypatch.setattr(VGG16BN, "_BAND", 1 << 20)
    reference, image = yardstick(), picture(192, 208)
    state = reference.random_checkpoint(1)
    state["cls_head.2.conv.weight"].abs_()
    torch.save(state, tmp_path / "published.pth")
    engine = CountingEngine(tmp_path / "published.pth", "fp32", "cpu", "full")
    unit = torch.tensor(image).permute(2, 0, 1)[None] / 127.5 - 1
    plain_flops, (density, _) = flops_and_result(lambda: reference.predict(state, unit))
    flops, found = flops_and_result(lambda: engine(image))
    assert flops < 0.7 * plain_flops
    assert found.count == pytest.approx(float(density.sum()), rel=1e-5)
    np.testing.assert_allclose(found.density(), density[0, 0], 1e-4, 1e-5 * float(density.max()))


@pytest.mark.parametrize("upsampling", ["bilinear", "learned"])
@pytest.mark.parametrize("levels", [1, 2, 3])
@pytest.mark.parametrize("patches", [[], [(0, 0), (19, 23)], [(9, 11), (10, 11)]])
def test_shut_patches_are_left_out(monkeypatch, upsampling, levels, patches):
    monkeypatch.setattr(necks, "_BAND", 300)
    monkeypatch.setattr(necks, "_JOINED", 50_000)
    options = {"model.neck.upsampling": upsampling, "model.neck.widths": [(8, 8)] * levels}
    model = tiny_counter(options | {"model.density_head.activation": "softplus"}).eval()
    model.requires_grad_(False)
    gate = torch.zeros(2, 1, 20, 24, dtype=torch.bool)
    for image, (row, column) in enumerate(patches):
        gate[image, 0, row, column] = True
    model.patch_head.is_open = lambda logits: gate
    images = torch.rand(2, 3, 320, 384) * 255
    # With gradients on, everything is computed, and at once.
    whole_flops, whole = flops_and_result(lambda: model.maps(images)[0])
    with torch.no_grad():
        flops, found = flops_and_result(lambda: model.maps(images)[0])
    assert flops < whole_flops and bool(whole.any()) == bool(patches)
    torch.testing.assert_close(found, whole, rtol=1e-5, atol=0)


@pytest.mark.parametrize("packed", [False, pytest.param(True, marks=needs_int8)])
def test_the_bundled_counter_in_chunks_equals_its_plain_layers(monkeypatch, packed):
    monkeypatch.setattr(products, "has_onednn_kernels", lambda: packed)
    monkeypatch.setattr(products, "onednn_is_quicker", lambda: False)
    monkeypatch.setattr(winograd, "onednn_is_quicker", lambda: False)
    monkeypatch.setattr(prediction, "_CHUNK", 5000)
    image = picture(96, 128)
    cells = load_model()[0].maps(torch.tensor(image).permute(2, 0, 1)[None])[0][0, 0]
    found = CountingEngine(None, "fp32", "cpu", "full")(image).cells
    torch.testing.assert_close(found, cells.detach(), rtol=1e-3, atol=0)


@pytest.mark.parametrize("native", [False, True])
def test_auto_follows_the_hardware(monkeypatch, native):
    monkeypatch.setattr(hardware, "_cpu_has", lambda feature: native)
    image = picture(64, 64)
    counts = {p: CountingEngine(None, p, "cpu", "full")(image).count for p in hardware.PRECISIONS}
    assert counts["auto"] == counts["bf16" if native else "fp32"]
    assert counts["bf16"] != counts["fp32"] == pytest.approx(counts["bf16"], rel=0.2)


@pytest.mark.skipif(sys.platform != "linux", reason="asks Linux")
@pytest.mark.parametrize("feature", ["avx512_bf16", "vnni"])
def test_the_processor_is_known_without_torchs_checks(monkeypatch, feature):
    name = f"_is_{feature}_supported"
    expected = (getattr(torch.cpu, name, None) or pytest.skip("this torch has no such check"))()
    monkeypatch.delattr(torch.cpu, name)
    assert hardware._cpu_has(feature) == expected


def test_mpcount_predicts_and_trains_in_bfloat16(monkeypatch):
    monkeypatch.setattr(necks, "_BAND", 50)
    options = {"model.patch_head.threshold": 0.0, "model.density_head.activation": "softplus"}
    model, views = tiny_counter(options).eval(), torch.rand(2, 2, 3, 96, 64) * 255
    with torch.no_grad():
        expected = model.maps(views[:, 0])[0]
        with hardware.autocast("bf16", "cpu"):
            torch.testing.assert_close(model.maps(views[:, 0])[0], expected, rtol=0.01, atol=0)
    with hardware.autocast("bf16", "cpu"):
        loss = model.parse_losses(model.train().loss(views, torch.zeros(2, 1, 96, 64)))[0]
    loss.backward()
    assert all(weight.grad.isfinite().all() for weight in model.neck.parameters())


@needs_int8
@pytest.mark.parametrize("native", [False, True])
def test_int8_counts_a_real_crowd_like_fp32(real_data, monkeypatch, native):
    monkeypatch.setattr(prediction, "has_native_int8", lambda: native)
    image = read_image(real_data / "ShanghaiTech/part_A/train_data/images/IMG_1.jpg")[400:, :384]
    exact, quick = (CountingEngine(None, p, "cpu", "full")(image).count for p in ("fp32", "int8"))
    assert 50 < exact != quick == pytest.approx(exact, rel=0.02)


@needs_int8
def test_int8_has_no_memory_of_earlier_images():
    engine, image = CountingEngine(None, "int8", size_range="full"), picture(64, 64)
    first = engine(image).count
    assert engine(np.zeros_like(image)).count != first == engine(image).count


def test_int8_refuses_another_device():
    with pytest.raises(InputError, match="only on x86 CPUs"):
        CountingEngine(None, "int8", "meta")


@pytest.mark.parametrize("config", ["mpcount/resnet18_sha", "compact/sha"])
def test_a_step_off_the_cpu_reads_no_value(config, monkeypatch):
    """Meta tensors have no values, so whatever would wait for a GPU fails on them."""
    monkeypatch.setattr(torch, "autocast", lambda *args, **kwargs: nullcontext())
    model = build_described(describe(load_config(config).model), "a test").to("meta").train()
    views, target = (torch.empty(2, *n, 64, 64, device="meta") for n in ((2, 3), (1,)))
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    anchors = [weight.detach() for weight in weights]
    losses = model.loss(views, target) | {"loss_ewc": quadratic_penalty(weights, anchors, anchors)}
    model.parse_losses(losses)[0].backward()
    assert all(weight.grad is not None for weight in weights)
    with torch.no_grad():
        assert model.eval().maps(views[:, 0])[0].is_meta

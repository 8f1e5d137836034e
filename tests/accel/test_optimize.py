"""The rewrites for speed give the answers of the plain way."""

import copy
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from fixtures.counting import tiny_counter, yardstick
from fixtures.media import picture
from fixtures.one_stage import detect, tiny_detector
from fixtures.speed import needs_int8, needs_vnni
from torch.utils.flop_counter import FlopCounterMode

from mmdgcl.accel import convolution, hardware, int8, matmul, mpcount, optimize
from mmdgcl.checkpoint.description import build_described, describe
from mmdgcl.checkpoint.models import load_model
from mmdgcl.engine.config import load_config
from mmdgcl.errors import InputError
from mmdgcl.functional.penalty import quadratic_penalty
from mmdgcl.io.media.images import read_image


def counter(precision, weights=None, **options):
    model = load_model(weights)[0]
    model.data_preprocessor.size_range = None
    return optimize(model, precision, **options)


@torch.no_grad()
def counted(model, image):
    return model([torch.tensor(image).permute(2, 0, 1)], mode="predict")[0].pred_map


def flops_and_result(function):
    with FlopCounterMode(display=False) as counter:
        result = function()
    return counter.get_total_flops(), result


@pytest.mark.parametrize("onednn", [False, pytest.param(True, marks=needs_int8)])
def test_mpcount_in_tiles_and_bands_equals_the_reference(tmp_path, monkeypatch, onednn):
    monkeypatch.setattr(convolution, "has_onednn_kernels", lambda: True)
    monkeypatch.setattr(matmul, "onednn_is_quicker", lambda: onednn)
    if not onednn:  # Whose operations are not counted.
        monkeypatch.setattr(torch.ops, "mkldnn", SimpleNamespace())
    monkeypatch.setattr(mpcount, "_DECODER_BAND", 1000)
    monkeypatch.setattr(mpcount, "_VGG_BAND", 1 << 20)
    reference, image = yardstick(), picture(192, 208)
    state = reference.random_checkpoint(1)
    state["cls_head.2.conv.weight"].abs_()
    torch.save(state, tmp_path / "published.pth")
    model = counter("fp32", tmp_path / "published.pth")
    unit = torch.tensor(image).permute(2, 0, 1)[None] / 127.5 - 1
    plain_flops, (density, _) = flops_and_result(lambda: reference.predict(state, unit))
    flops, found = flops_and_result(lambda: counted(model, image))
    assert onednn or 0.4 * plain_flops < flops < 0.8 * plain_flops
    assert found.count == pytest.approx(float(density.sum()), rel=1e-5)
    np.testing.assert_allclose(found.density(), density[0, 0], 1e-4, 1e-5 * float(density.max()))


@pytest.mark.parametrize("upsampling", ["bilinear", "learned"])
@pytest.mark.parametrize("levels", [1, 2, 3])
@pytest.mark.parametrize("patches", [[], [(0, 0), (19, 23)], [(9, 11), (10, 11)]])
def test_shut_patches_are_left_out(monkeypatch, upsampling, levels, patches):
    monkeypatch.setattr(mpcount, "_DECODER_BAND", 300)
    # So that the convolutions' operations are counted.
    monkeypatch.setattr(convolution, "has_onednn_kernels", lambda: False)
    options = {"model.neck.upsampling": upsampling, "model.neck.widths": [(8, 8)] * levels}
    model = tiny_counter(options | {"model.density_head.activation": "softplus"}).eval()
    model.requires_grad_(False)
    gate = torch.zeros(2, 1, 20, 24, dtype=torch.bool)
    for image, (row, column) in enumerate(patches):
        gate[image, 0, row, column] = True
    model.patch_head.is_open = lambda logits: gate
    images = torch.rand(2, 3, 320, 384) * 255
    whole_flops, whole = flops_and_result(lambda: model.maps(images)[0])
    with torch.no_grad():
        flops, found = flops_and_result(lambda: optimize(model).maps(images)[0])
    assert flops < whole_flops and bool(whole.any()) == bool(patches)
    torch.testing.assert_close(found, whole, rtol=1e-5, atol=0)


@pytest.mark.parametrize("fused", [False, pytest.param(True, marks=needs_int8)])
@pytest.mark.parametrize("size", [(96, 128), (1, 1), (33, 290)])
def test_the_bundled_counter_in_chunks_equals_its_plain_layers(monkeypatch, fused, size):
    monkeypatch.setattr(matmul, "has_onednn_kernels", lambda: fused)
    monkeypatch.setattr(convolution, "has_onednn_kernels", lambda: fused)
    monkeypatch.setattr(matmul, "_CHUNK", 5000)
    plain, found = (counted(counter("fp32", enabled=on), picture(*size)) for on in (False, True))
    torch.testing.assert_close(found.cells, plain.cells, rtol=1e-3, atol=0)


@pytest.mark.parametrize("switch", ["argument", "environment"])
def test_switched_off_the_model_is_the_plain_one_again(monkeypatch, switch):
    model, images = tiny_counter().eval(), torch.rand(1, 3, 64, 96) * 255
    before = copy.deepcopy(model.state_dict())
    plain, _ = flops_and_result(lambda: model(images))
    assert flops_and_result(lambda: optimize(model)(images))[0] < plain
    if switch == "environment":
        monkeypatch.setenv("MMDGCL_OPTIMIZE", "0")
    optimize(model, enabled=switch != "argument")
    assert flops_and_result(lambda: model(images))[0] == plain
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0, check_stride=False)


def test_gradients_equal_the_plain_ones():
    views, target, found = torch.rand(2, 2, 3, 64, 64) * 255, torch.rand(2, 1, 64, 64) / 99, []
    for enabled in (False, True):
        model = optimize(tiny_counter({"model.error_mask": None}), enabled=enabled)
        model.parse_losses(model.loss(views, target))[0].backward()
        found.append(torch.cat([weight.grad.flatten() for weight in model.parameters()]))
    assert 0 < (found[0] - found[1]).norm() < 1e-3 * found[0].norm()


@pytest.mark.parametrize("precision", ["fp32", pytest.param("int8", marks=needs_int8)])
def test_missing_private_ops_leave_plain_torch(monkeypatch, precision):
    monkeypatch.setattr(hardware, "_cpu_has", lambda feature: feature == "vnni")
    monkeypatch.setattr(int8, "_LEAST_WORK", 0)
    expected = counted(counter("fp32", enabled=False), picture(64, 64)).cells
    for library in ("mkldnn", "onednn"):
        monkeypatch.setattr(torch.ops, library, SimpleNamespace())
    found = counted(counter(precision), picture(64, 64)).cells
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=0)


@pytest.mark.parametrize("precision", ["fp32", "auto", pytest.param("int8", marks=needs_int8)])
def test_a_used_model_is_copied_and_shared_and_follows_its_weights(monkeypatch, precision):
    monkeypatch.setattr(int8, "has_native_int8", lambda: True)
    monkeypatch.setattr(int8, "_LEAST_WORK", 0)
    model, images = counter(precision), [picture(32 * n, 64) for n in (1, 2, 3, 4)]
    first = [counted(model, image).count for image in images]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda image: counted(model, image).count, images)) == first
    twins = copy.deepcopy(model), pickle.loads(pickle.dumps(model))
    fresh = counter(precision)
    for weight in (*model.parameters(), *fresh.parameters()):
        weight.data.mul_(0.9)  # Unseen by torch's version counter.
    assert counted(model, images[0]).count == counted(fresh, images[0]).count != first[0]
    assert [counted(twin, images[0]).count for twin in twins] == [first[0]] * 2


@pytest.mark.parametrize("changed", ["conv.weight", "bn.running_var", "bn.running_mean", "bn.bias"])
@torch.no_grad()
def test_a_folded_norm_follows_each_of_its_tensors(changed):
    model, images = tiny_counter().eval(), torch.rand(1, 3, 64, 64) * 255
    before = optimize(model).extract(images)[0]
    model.state_dict()[f"neck.levels.2.1.{changed}"].data.add_(0.5)
    found = model.extract(images)[0]
    torch.testing.assert_close(found, optimize(model, enabled=False).extract(images)[0])
    assert not torch.allclose(found, before)


def test_a_hooked_layer_is_run_once_and_whole():
    model, shapes = counter("fp32"), []
    name = next(name for name, _ in model.named_modules() if name.endswith("mlp.fc1"))
    model.get_submodule(name).register_forward_pre_hook(lambda _, x: shapes.append(x[0].shape[2:]))
    with torch.no_grad():
        model.extract(torch.zeros(1, 3, 64, 96))
    assert shapes == [(16, 24)]


@pytest.mark.parametrize("kind", ["gfl", "detr"])
def test_a_detector_keeps_its_boxes(kind):
    model, image = tiny_detector(kind)[0], torch.tensor(picture(64, 2048)).permute(2, 0, 1)
    plain, seen = detect(model, image), []
    found = detect(pickle.loads(pickle.dumps(optimize(model, "fp32"))), image)
    torch.testing.assert_close(found.scores, plain.scores, rtol=1e-3, atol=0)
    last = model.get_submodule("neck.convs.0" if kind == "detr" else "bbox_head.gfl_reg")
    last.register_forward_hook(lambda layer, inputs, output: seen.append(output.dtype))
    found = detect(optimize(model, "bf16"), image)
    assert set(seen) == {torch.bfloat16}
    assert found.bboxes.dtype == found.scores.dtype == torch.float32
    # Decoded in bfloat16, these coordinates would be multiples of 4 or 8.
    far = found.bboxes[(found.bboxes > 600) & (found.bboxes < 2048)]
    assert len(far) and (far != far.bfloat16()).float().mean() > 0.9


@pytest.mark.parametrize("native", [False, True])
def test_auto_follows_the_hardware(monkeypatch, native):
    monkeypatch.setattr(hardware, "_cpu_has", lambda feature: native)
    image = picture(64, 64)
    counts = {p: counted(counter(p), image).count for p in hardware.PRECISIONS}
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
    monkeypatch.setattr(mpcount, "_DECODER_BAND", 50)
    options = {"model.patch_head.threshold": 0.0, "model.density_head.activation": "softplus"}
    model, views = optimize(tiny_counter(options)).eval(), torch.rand(2, 2, 3, 96, 64) * 255
    with torch.no_grad():
        expected = model.maps(views[:, 0])[0]
        with hardware.autocast("bf16", "cpu"):
            torch.testing.assert_close(model.maps(views[:, 0])[0], expected, rtol=0.01, atol=0)
    with hardware.autocast("bf16", "cpu"):
        loss = model.parse_losses(model.train().loss(views, torch.zeros(2, 1, 96, 64)))[0]
    loss.backward()
    assert all(weight.grad.isfinite().all() for weight in model.neck.parameters())


@needs_vnni
def test_int8_counts_a_real_crowd_like_fp32(real_data):
    image = read_image(real_data / "ShanghaiTech/part_A/train_data/images/IMG_1.jpg")[400:, :384]
    exact, quick = (counted(counter(p), image).count for p in ("fp32", "int8"))
    assert 50 < exact != quick == pytest.approx(exact, rel=0.02)


@needs_int8
def test_int8_has_no_memory_of_earlier_images(monkeypatch):
    monkeypatch.setattr(int8, "_LEAST_WORK", 0)
    model, image = counter("int8"), picture(64, 64)
    first = counted(model, image).count
    assert counted(model, np.zeros_like(image)).count != first == counted(model, image).count


@needs_vnni
def test_quantized_mpcount_is_within_a_percent_of_the_reference(tmp_path):
    reference, image = yardstick(), picture(192, 208)
    state = reference.random_checkpoint(1)
    state["cls_head.2.conv.weight"].abs_()
    torch.save(state, path := tmp_path / "published.pth")
    unit = torch.tensor(image).permute(2, 0, 1)[None] / 127.5 - 1
    expected = float(reference.predict(state, unit)[0].sum())
    found = counted(counter("int8", path), image).count
    assert found == pytest.approx(expected, rel=0.01)
    if hardware.has_native_bfloat16():
        auto, half = (counted(counter(p, path), image).count for p in ("auto", "bf16"))
        assert auto == found != half


@needs_int8
def test_without_vnni_int8_is_auto(monkeypatch):
    monkeypatch.setattr(int8, "has_native_int8", lambda: False)
    quick, auto = (counted(counter(p), picture(64, 64)).count for p in ("int8", "auto"))
    assert quick == auto


def test_a_precision_that_cannot_be_had_is_refused():
    with pytest.raises(InputError, match="only on x86 CPUs"):
        optimize(tiny_counter().to("meta"), "int8")
    with pytest.raises(InputError, match="counters only"):
        optimize(tiny_detector("gfl")[0], "int8")
    with pytest.raises(InputError, match="'fp16' is unknown"):
        optimize(tiny_counter(), "fp16")


@pytest.mark.parametrize("config", ["mpcount/resnet18_sha", "compact/sha"])
def test_a_step_off_the_cpu_reads_no_value(config, monkeypatch):
    """Meta tensors have no values, so whatever would wait for a GPU fails on them."""
    monkeypatch.setattr(torch, "autocast", lambda *args, **kwargs: nullcontext())
    model = build_described(describe(load_config(config).model), "a test").to("meta")
    optimize(model).train()
    views, target = (torch.empty(2, *n, 64, 64, device="meta") for n in ((2, 3), (1,)))
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    anchors = [weight.detach() for weight in weights]
    losses = model.loss(views, target) | {"loss_ewc": quadratic_penalty(weights, anchors, anchors)}
    model.parse_losses(losses)[0].backward()
    assert all(weight.grad is not None for weight in weights)
    with torch.no_grad():
        assert model.eval().maps(views[:, 0])[0].is_meta

"""Each adapted baseline against the property that defines it, and each new part fitting a batch."""

import numpy as np
import pytest
import scipy.linalg
import timm
import torch
from fixtures.counting import write_scene
from PIL import Image
from safetensors.torch import save_file
from torch import nn

from mmdgcl.checkpoint.description import build_described, describe
from mmdgcl.continual.layers import running_norms
from mmdgcl.engine.config import load_config
from mmdgcl.errors import InputError
from mmdgcl.functional.density import density_from_points
from mmdgcl.functional.whitening import inverse_root, moments
from mmdgcl.models.backbones import TimmBackbone
from mmdgcl.models.counting import SelectiveWhiteningLoss
from mmdgcl.models.norms import SwitchableWhitening2d


def backbone(name="test_resnet", pretrained=False, **norms):
    torch.manual_seed(0)
    norms = {**norms, "type": f"mmdgcl.{norms['type']}"} if norms else None
    return TimmBackbone(name, (3,), pretrained, norms=norms)


def layers(model, kind):
    return [name for name, layer in model.body.named_modules() if isinstance(layer, kind)]


def test_the_layers_stand_where_the_papers_put_them():
    ibn = backbone("resnet50", type="IBN")
    assert layers(ibn, nn.InstanceNorm2d) == ["bn1", "layer1.2.act3.0", "layer2.3.act3.0"]
    assert (ibn.channels, ibn.strides, len(ibn.body.layer3)) == ((1024,), (16,), 6)
    assert not hasattr(ibn.body, "layer4")
    blocks = ["1.1", "2.1", "2.3", "3.1", "3.3", "3.5"]
    found = layers(backbone("resnet50", type="SwitchableWhitening"), SwitchableWhitening2d)
    assert found == ["bn1", *(f"layer{block}.bn2" for block in blocks)]
    with pytest.raises(InputError, match="ResNets only"):
        backbone("test_efficientnet", type="IBN")


def test_ibn_b_ignores_contrast_which_batch_norm_does_not():
    image = torch.randn(1, 3, 64, 64)
    for norms, invariant in ((dict(type="IBN"), True), ({}, False)):
        model = backbone("resnet18", **norms).eval()
        assert torch.allclose(model(image)[0], model(3 * image)[0], atol=1e-2) == invariant


def test_ibn_a_removes_the_style_of_half_the_channels():
    norm = backbone(type="IBN", variant="a").body.layer1[0].bn1.eval()
    feature = torch.randn(1, 2 * norm.half_width, 8, 8)
    changed = (norm(feature) - norm(2 * feature + 1)).abs().amax((0, 2, 3)) > 1e-3
    assert changed.tolist() == [False] * norm.half_width + [True] * norm.half_width


@pytest.mark.parametrize("kind", ["IBN", "SwitchableWhitening"])
def test_pretrained_weights_carry_over(tmp_path, kind):
    source = timm.create_model("test_resnet")
    nn.init.normal_(source.bn1.weight)
    save_file(source.state_dict(), tmp_path / "weights.safetensors")
    model = backbone(pretrained=str(tmp_path / "weights.safetensors"), type=kind)
    model.init_weights()
    assert torch.equal(model.body.bn1.weight, source.bn1.weight)
    assert torch.equal(model.body.layer2[0].conv1.weight, source.layer2[0].conv1.weight)


def styled(batch=3, channels=8):
    """Images whose channels are each mixed and shifted in their own way."""
    torch.manual_seed(0)
    mixing = torch.eye(channels) + 0.15 * torch.randn(batch, channels, channels)
    flat = mixing @ torch.randn(batch, channels, 400) + torch.randn(batch, channels, 1)
    return flat.unflatten(2, (20, 20))


def test_newtons_iteration_reaches_scipys_root():
    covariance = moments(styled()[0].flatten(1))[1]
    expected = np.linalg.inv(scipy.linalg.sqrtm(covariance.double().numpy()))
    np.testing.assert_allclose(inverse_root(covariance, 30), expected, atol=1e-4)


@pytest.mark.parametrize("instance", [True, False])
def test_the_switch_chooses_between_whitening_each_image_and_the_batch(instance):
    layer = SwitchableWhitening2d(8, group=8, iterations=15)
    layer.switches.data[:, int(instance)] = 30
    white = layer(styled()).detach().flatten(2).numpy()

    def is_white(samples):
        centred = np.abs(samples.mean(1)).max() < 1e-3
        return centred and np.allclose(np.cov(samples, bias=True), np.eye(8), atol=1e-2)

    assert is_white(np.hstack(white))
    assert all(map(is_white, white)) == instance


def test_whitening_predicts_from_running_moments_that_fine_tuning_can_freeze():
    layer, batch = SwitchableWhitening2d(8, group=4), styled()
    for _ in range(100):
        trained = layer(batch)
    torch.testing.assert_close(layer.eval()(batch[:1]), trained[:1], atol=1e-3, rtol=0)
    assert running_norms(layer) == [layer]


def test_selective_whitening_penalises_only_what_photometry_changes():
    loss = SelectiveWhiteningLoss([3], start=2, measure=1, share=1 / 3, loss_weight=0.6)
    first = torch.tensor([[[1, -0.5, 0.9], [-0.5, 1, 0.2], [0.9, 0.2, 1]]], requires_grad=True)
    second = torch.tensor([[[1, 0.1, 0.9], [0.1, 1, 0.3], [0.9, 0.3, 1]]])
    values = [loss([first], [second] if loss.measuring else []) for _ in range(3)]
    assert [value.item() for value in values] == pytest.approx([0, 0, 0.6 * 0.5])
    values[-1].backward()
    assert first.grad[0].nonzero().tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("r50_ibn", {}),
        ("r50_ibn", {"model.backbone.norms.variant": "a"}),
        ("r50_sw", {}),
        ("r50_isw", {"model.loss_whitening.start": 2, "model.loss_whitening.measure": 2}),
        ("vgg19_bayesian", {}),
        ("vgg19_dmcount", {}),
    ],
)
def test_each_baseline_fits_one_batch(tmp_path, name, options):
    cfg = load_config(f"mpcount/{name}_sha", options)
    cfg.model.backbone.update(name="test_resnet", out_indices=(3,))
    cfg.model.neck.widths = (32, 16)
    torch.manual_seed(0)
    model = build_described(describe(cfg.model), "a test")
    images, points = [], []
    for heads in (3, 14):
        points.append(write_scene(tmp_path / "scene.png", heads, heads, (64, 64)))
        images.append(torch.tensor(np.array(Image.open(tmp_path / "scene.png"))).permute(2, 0, 1))
    images = torch.stack(images).float()
    views = torch.stack([images, images.flip(1) ** 2 / 255], 1)
    target = torch.tensor(np.stack([density_from_points(xy, (64, 64)) for xy in points]))[:, None]
    points = [torch.tensor(xy, dtype=torch.float32) for xy in points]

    optimizer = torch.optim.Adam(model.parameters(), 5e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 70)
    history = []
    for _ in range(70):
        losses = model.loss(views, target, points)
        optimizer.zero_grad()
        sum(losses.values()).backward()
        optimizer.step()
        schedule.step()
        history.append({key: value.item() for key, value in losses.items()})
    assert all(weight.grad is not None for weight in model.parameters())
    for key in history[0]:
        assert history[-1][key] < 0.8 * history[2][key], key
    assert model.maps(images)[0].sum((1, 2, 3)).tolist() == pytest.approx([3, 14], abs=1.5)

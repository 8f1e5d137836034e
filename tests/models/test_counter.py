import numpy as np
import pytest
import timm
import torch
from fixtures.counting import tiny_counter
from safetensors.torch import save_file
from scipy.stats import poisson
from torch.utils.flop_counter import FlopCounterMode

from mmdgcl.checkpoint.description import build_described, describe
from mmdgcl.engine.config import load_config
from mmdgcl.errors import InputError
from mmdgcl.functional.density import density_from_points
from mmdgcl.models.backbones import TimmBackbone
from mmdgcl.models.counting import BlockL1Loss, BlockPoissonLoss

ALL = {"loss_density", "loss_patch", "loss_consistency"}


def batch():
    points = np.random.RandomState(0).rand(2, 5, 2) * 40
    target = torch.tensor(np.stack([density_from_points(p, (64, 64)) for p in points]))[:, None]
    image = (255 - target * 12000).clamp(0, 255).expand(-1, 3, -1, -1)
    return torch.stack([image, image * 0.8], 1).byte(), target


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({}, ALL),
        ({"model.memory": None}, ALL - {"loss_consistency"}),
        ({"model.memory.loss_consistency": None}, ALL - {"loss_consistency"}),
        ({"model.error_mask": None}, ALL),
        ({"model.patch_head": None}, ALL - {"loss_patch"}),
        ({"model.patch_head.train_gate": "predicted"}, ALL),
        ({"model.neck": None}, ALL),
        ({"model.neck.upsampling": "learned", "model.density_head.upsampling": "learned"}, ALL),
        ({"model.neck": dict(_delete_=True, type="ContextNeck")}, ALL),
        (
            {"model.density_head.losses": dict(p=dict(type="BlockPoissonLoss", blocks=(8,)))},
            ALL | {"loss_p"},
        ),
        ({"model.backbone.name": "test_efficientnet"}, ALL),
        ({"model.backbone.name": "test_convnext", "model.backbone.frozen_stages": 0}, ALL),
        ({"model.backbone.name": "test_mambaout"}, ALL),
        (
            {"model.backbone.name": "test_vit", "model.backbone.options": {"dynamic_img_size": 1}},
            ALL,
        ),
    ],
)
def test_any_part_can_be_removed_or_swapped(options, names):
    model = tiny_counter(options).train()
    losses = model.loss(*batch())
    assert {key for key in losses if "loss" in key} == names
    model.parse_losses(losses)[0].backward()
    # DDP fails on a weight that gets no gradient.
    assert not [n for n, w in model.named_parameters() if w.requires_grad and w.grad is None]
    with torch.no_grad():
        (sample,) = model.eval()([torch.zeros(3, 37, 51, dtype=torch.uint8)], mode="predict")
    assert sample.pred_map.density().shape == (37, 51)
    assert sample.pred_map.density().sum() == pytest.approx(sample.pred_count, rel=1e-4)


def test_a_missing_second_view_is_explained():
    views, target = batch()
    with pytest.raises(InputError, match="SecondView"):
        tiny_counter().loss(views[:, 0], target)


def compact():
    torch.manual_seed(0)
    return build_described(describe(load_config("compact/sha").model), "a test")


def test_the_compact_counter_fits_a_batch():
    model = compact().train()
    views, target = batch()
    optimizer = torch.optim.Adam(model.parameters(), 1e-3)
    for _ in range(30):
        optimizer.zero_grad()
        model.parse_losses(model.loss(views[:, 0], target))[0].backward()
        optimizer.step()
    cells = model.maps(views[:, 0])[0]
    assert cells.sum((1, 2, 3)).tolist() == pytest.approx([5, 5], abs=1)
    assert cells[..., 12:, :].sum() < 0.1 * cells.sum()


def test_the_compact_counter_costs_at_most_55_gflop():
    model = compact().eval().to("meta")
    with FlopCounterMode(display=False) as counter:
        features = model.backbone(torch.empty(1, 3, 768, 1024, device="meta"))
        model.density_head.conv(model.neck(features))
    assert 40e9 < counter.get_total_flops() <= 55e9


def test_block_losses_by_hand():
    density, target = torch.full((1, 1, 2, 4), 0.5), torch.zeros(1, 1, 2, 4)
    target[..., 0, 0] = 3
    deviance = sum(poisson.logpmf(k, k) - poisson.logpmf(k, 2) for k in (3, 0))
    assert float(BlockPoissonLoss([2], balance=0)(density, target)) == pytest.approx(deviance)
    # Four people are predicted, so the weight is (4 + 5) ** -0.5.
    assert float(BlockL1Loss([2])(density, target)) == pytest.approx((1 + 2) / 3)


def test_frozen_stages_keep_weights_and_statistics():
    backbone = TimmBackbone("resnet10t", pretrained=False, frozen_stages=1).train()
    trained = {n.split(".")[1] for n, w in backbone.named_parameters() if w.requires_grad}
    assert trained == {"layer2", "layer3"}
    assert not backbone.body.layer1[0].bn2.training and backbone.body.layer2[0].bn1.training


def test_backbone_weights_come_from_a_file(tmp_path):
    source = timm.create_model("test_resnet")
    save_file(source.state_dict(), tmp_path / "net.safetensors")
    backbone = TimmBackbone("test_resnet", pretrained=str(tmp_path / "net.safetensors"))
    backbone.init_weights()
    assert torch.equal(backbone.body.layer2[0].conv1.weight, source.layer2[0].conv1.weight)

import pytest
import timm
import torch
from fixtures.counting import tiny_counter
from safetensors.torch import save_file

from mmdgcl.errors import InputError
from mmdgcl.models.backbones import TimmBackbone


def weights_of(name, path, without="nothing", **options):
    state = timm.create_model(name, **options).state_dict()
    state = {key: value + 1 for key, value in state.items() if without not in key}
    (save_file if path.suffix == ".safetensors" else torch.save)(state, path)
    return state


@pytest.mark.parametrize("name", ["test_resnet", "test_convnext", "test_efficientnet", "test_vit"])
def test_only_a_file_that_fits_is_loaded(tmp_path, name):
    path = tmp_path / ("a.pth" if "res" in name else "a.safetensors")
    backbone = TimmBackbone(name, pretrained=str(path))
    weights_of("test_byobnet", path)
    with pytest.raises(InputError, match=f"{path.name} does not hold the weights of {name}"):
        backbone.init_weights()
    state = weights_of(name, path)
    backbone.init_weights()
    for weight in backbone.parameters():
        assert any(torch.equal(weight, stored) for stored in state.values())


@pytest.mark.parametrize(
    ("change", "cause"),
    [(dict(without="running_var"), "it lacks"), (dict(depth_multiplier=2.0), "more tensors")],
)
def test_a_file_that_nearly_fits_is_refused(tmp_path, change, cause):
    weights_of("test_efficientnet", tmp_path / "a.pth", **change)
    with pytest.raises(InputError, match=cause):
        TimmBackbone("test_efficientnet", pretrained=str(tmp_path / "a.pth")).init_weights()


@pytest.mark.parametrize(
    ("name", "first_trained"),
    [("test_vit", "blocks.2."), ("test_convnext", "stages_2."), ("test_resnet", "layer2.")],
)
def test_frozen_stages_freeze_all_that_comes_before(name, first_trained):
    weights = dict(TimmBackbone(name, pretrained=False, frozen_stages=1).named_parameters())
    start = next(index for index, key in enumerate(weights) if first_trained in key)
    trained = [weight.requires_grad for weight in weights.values()]
    assert trained == [False] * start + [True] * (len(weights) - start)


def counter_on(name, **backbone):
    backbone = backbone or dict(type="TimmBackbone", name=name, pretrained=False)
    return tiny_counter({"model.backbone": dict(_delete_=True, **backbone)})


def trains_and_counts(model):
    side = 2 * model.size_multiple
    losses = model.loss(torch.rand(2, 2, 3, side, side) * 255, torch.zeros(2, 1, side, side))
    assert model.parse_losses(losses)[0].isfinite()
    with torch.no_grad():
        (sample,) = model.eval()([torch.zeros(3, 47, 79, dtype=torch.uint8)], mode="predict")
    assert sample.pred_map.density().shape == (47, 79)


@pytest.mark.parametrize(
    ("name", "multiple"), [("hrnet_w18_small", 32), ("maxvit_pico_rw_256", 128)]
)
def test_hidden_branches_and_windows_set_the_size_multiple(name, multiple):
    model = counter_on(name)
    assert model.size_multiple == multiple
    trains_and_counts(model)


def test_mmdetections_resnet_is_a_backbone():
    model = counter_on(None, type="mmdet.ResNet", depth=18, base_channels=8, out_indices=(0, 1, 2))
    assert (model.size_multiple, model.density_head.stride) == (32, 4)
    trains_and_counts(model)


@pytest.mark.parametrize("name", ["inception_v3", "hiera_tiny_224", "vit_tiny_patch16_224"])
def test_a_backbone_that_cannot_count_is_refused_as_it_is_built(name):
    with pytest.raises(InputError, match=f"{name} cannot be a counter's backbone"):
        counter_on(name)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("vit_tiny_patch16_224", dict(dynamic_img_size=True)),
        ("swin_tiny_patch4_window7_224", dict(strict_img_size=False, embed_dim=24)),
    ],
)
def test_the_refusals_remedies_work(name, options):
    backbone = dict(type="TimmBackbone", pretrained=False, options=options)
    trains_and_counts(tiny_counter({"model.backbone": dict(backbone, _delete_=True, name=name)}))


def test_a_vit_gets_a_pyramid_or_the_remedy():
    def counter(patch):
        options = dict(dynamic_img_size=True, patch_size=patch, img_size=224)
        pyramid = dict(type="ViTPyramid", channels=(4, 8, 16))
        vit = dict(name="test_vit", out_indices=(1, 3, 5), options=options, pyramid=pyramid)
        return tiny_counter({f"model.backbone.{key}": value for key, value in vit.items()})

    with pytest.raises(InputError, match="add patch_size=16"):
        counter(14)
    model = counter(16).eval()
    shapes = [tuple(level.shape[1:]) for level in model.backbone(torch.zeros(1, 3, 64, 96))]
    assert shapes == [(4, 16, 24), (8, 8, 12), (16, 4, 6)]
    assert model(torch.zeros(1, 3, 48, 80))[0].shape == (1, 1, 12, 20)

"""ImageNet backbones. Each gives a tuple of feature maps and states their `strides`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import timm
import torch
from mmengine.model import BaseModule
from torch import Tensor, nn
from torchvision.models import vgg

from mmdgcl.errors import InputError
from mmdgcl.registry import MODELS


def _cause(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:150]}".rstrip(": .")


def _timm_model(name: str, **options: Any) -> Any:
    try:
        return timm.create_model(name, **options)
    except Exception as error:  # Each family refuses in its own way.
        raise InputError(
            f"timm cannot build {name} as a backbone ({_cause(error)}). Check "
            "model.backbone.options and out_indices, or choose another model."
        ) from error


def _misfit(name: str, weights: object, cause: str) -> InputError:
    return InputError(
        f"{weights} does not hold the weights of {name} ({cause}). Give the file from "
        f"huggingface.co/timm/{name}; a whole model's checkpoint goes in `load_from` instead."
    )


def _pretrained_model(name: str, pretrained: bool | str, **options: Any) -> nn.Module:
    """Return timm's model with its ImageNet weights, from the hub or the file `pretrained`."""
    if not isinstance(pretrained, str):
        try:
            return timm.create_model(name, pretrained=True, **options)
        except Exception as error:  # The hub's clients share no base class.
            raise InputError(
                f"Cannot get the ImageNet weights of {name} ({type(error).__name__}). Check the "
                f"connection to huggingface.co/timm/{name}, or download them and pass "
                "--cfg-options model.backbone.pretrained=FILE, or start from random weights with "
                "model.backbone.pretrained=False."
            ) from error
    if not Path(pretrained).is_file():
        raise InputError(f"{pretrained}: no such file of backbone weights; check the path.")
    source = {"file": pretrained, "custom_load": pretrained.endswith(".npz")}
    try:
        model = timm.create_model(name, pretrained=True, pretrained_cfg_overlay=source, **options)
        stored = () if source["custom_load"] else timm.models.load_state_dict(pretrained)
    except Exception as error:
        raise _misfit(name, pretrained, _cause(error)) from error
    # timm loads some families loosely, after renaming keys in ways of their own. A tensor that
    # was loaded has been written more often than its twin in a fresh model.
    with torch.random.fork_rng(devices=()):
        fresh = timm.create_model(name, **options).state_dict(keep_vars=True)
        whole = timm.create_model(name).state_dict()
    loaded = model.state_dict(keep_vars=True)
    keys = [key for key in fresh if not key.endswith("num_batches_tracked")]
    if missing := [key for key in keys if loaded[key]._version <= fresh[key]._version]:
        raise _misfit(name, pretrained, f"it lacks {len(missing)} tensors, such as {missing[0]}")
    # A deeper model of the same family has all of these tensors, and more blocks.
    stages = {key.split(".")[0] for key in keys} & {"blocks", "stages"}
    if all(key in stored for key in keys) and (
        extra := [key for key in stored if key.split(".")[0] in stages and key not in whole]
    ):
        raise _misfit(name, pretrained, f"it has {len(extra)} more tensors, such as {extra[0]}")
    return model


@torch.no_grad()
def measure_features(backbone: Any) -> tuple[list[int], list[int], int]:
    """Run a backbone on small blank images, to learn what a counter can build on it.

    Args:
        backbone: A module that gives feature maps, finest first. It may state their `channels`
            and `strides`; otherwise sides are multiples of at least 32.

    Returns:
        The features' channels, their strides, and the multiple that an image's sides must be.

    Raises:
        InputError: If it takes only one size, or its features do not line up with the image.
    """
    # In MMDetection's backbones, `strides` alone means those of each stage.
    stated = getattr(backbone, "strides", None) if hasattr(backbone, "channels") else None
    was_training, causes = backbone.training, []
    backbone.eval()
    try:
        # Hidden coarser branches and attention windows need a multiple of the last stride.
        for factor in (1, 2, 4, 7, 8):
            multiple = factor * (stated[-1] if stated else 32)
            size = 3 * multiple, 5 * multiple
            try:
                shapes = [feature.shape for feature in backbone(torch.zeros(1, 3, *size))]
                strides = list(stated or (size[0] // shape[2] for shape in shapes))
            except Exception as error:  # Each family fails in its own way.
                causes.append(_cause(error))
                continue
            if all((s[2] * n, s[3] * n) == size for s, n in zip(shapes, strides, strict=True)):
                return [shape[1] for shape in shapes], strides, multiple
            causes.append(f"{size[1]}x{size[0]} pixels give {shapes[-1][3]}x{shapes[-1][2]} cells")
    finally:
        backbone.train(was_training)
    raise InputError(
        f"{getattr(backbone, 'name', type(backbone).__name__)} cannot be a counter's backbone, "
        f"which must take any size and divide it exactly by its strides ({causes[0]}). For a ViT "
        "set model.backbone.options to dict(dynamic_img_size=True), and for a Swin to "
        "dict(strict_img_size=False); otherwise choose another, such as a ResNet or ConvNeXt."
    )


def _without_unused_stages(body: Any) -> Any:
    """timm's EfficientNets and MobileNets run their later stages for nothing, and DDP objects."""
    if hasattr(body, "_stage_out_idx") and body.feature_hooks is None:
        body.blocks = body.blocks[: max(body._stage_out_idx)]
    return body


@MODELS.register_module()
class VGG16BN(BaseModule):
    """MPCount's encoder: VGG16 with BatchNorm, without its classifier.

    Args:
        pretrained: True for the hub's ImageNet weights, or a file of them.
    """

    channels = (256, 512, 512)
    strides = (4, 8, 16)

    def __init__(self, pretrained: bool | str = True) -> None:
        super().__init__()
        self.pretrained = pretrained
        self.features = vgg.make_layers(vgg.cfgs["D"][:-1], batch_norm=True)

    def init_weights(self) -> None:
        """Load the ImageNet weights, or raise `InputError` if they are missing or do not fit."""
        if self.pretrained:
            source: Any = _pretrained_model("vgg16_bn.tv_in1k", self.pretrained)
            self.features.load_state_dict(source.features.state_dict())

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        """Return the features of the third, fourth and fifth stage."""
        third = self.features[:23](x)
        fourth = self.features[23:33](third)
        return third, fourth, self.features[33:](fourth)


@MODELS.register_module()
class TimmBackbone(BaseModule):
    """A timm model that can give feature maps.

    Args:
        name: The model's name in timm.
        out_indices: timm's feature levels. By default those at strides 4 to 16, at most three.
        pretrained: True for the hub's weights, or a file of them. They are fetched only when
            training starts without a checkpoint.
        frozen_stages: Freeze everything up to this feature level, statistics too: for a ResNet,
            0 is the stem and 1 is `layer1`.
        norm_eval: Keep the statistics of every BatchNorm layer.
        options: Passed to `timm.create_model`, such as `dynamic_img_size=True` for a ViT.
        norms: A part that replaces some of a ResNet's normalisation, such as `IBN`.
        pyramid: A part that makes finer levels of a ViT's features, such as `ViTPyramid`.

    Raises:
        InputError: If timm has no such model, or cannot take features from it.
    """

    def __init__(
        self,
        name: str,
        out_indices: Sequence[int] | None = None,
        pretrained: bool | str = True,
        frozen_stages: int = -1,
        norm_eval: bool = False,
        options: dict[str, Any] | None = None,
        norms: dict[str, Any] | None = None,
        pyramid: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        if ":" in name or not timm.is_model(name):
            raise InputError(f"timm has no model {name!r}; `timm.list_models()` gives the names.")
        self.name, self.pretrained, self.norm_eval = name, pretrained, norm_eval
        self.options = {**(options or {}), "features_only": True}
        if out_indices is None:
            levels = _timm_model(name, **self.options).feature_info.info
            chosen = [i for i, level in enumerate(levels) if 4 <= level["reduction"] <= 16]
            out_indices = (chosen or range(len(levels)))[-3:]
        self.options["out_indices"] = tuple(out_indices)
        self.norms = None if norms is None else MODELS.build(norms)
        self.body = self._adapted(_timm_model(name, **self.options))
        self.channels = tuple(self.body.feature_info.channels())
        self.strides = tuple(self.body.feature_info.reduction())
        self.pyramid = None
        if pyramid is not None:
            below = {"in_channels": self.channels, "in_strides": self.strides}
            self.pyramid = MODELS.build(pyramid, default_args=below)
            self.channels, self.strides = self.pyramid.channels, self.pyramid.strides
        self._frozen = self._modules_through(frozen_stages) if frozen_stages >= 0 else []
        # A container's own parameters go with its first layers: a ViT's position embedding and
        # class token, or the layer scale of a ConvNeXt block.
        frozen = set(self._frozen)
        for module in self.body.modules():
            if frozen.intersection(module.modules()):
                for weight in module.parameters(recurse=False):
                    weight.requires_grad_(False)

    def _adapted(self, body: nn.Module) -> Any:
        if self.norms is not None:
            self.norms(body)
        return _without_unused_stages(body)

    def _modules_through(self, level: int) -> list[nn.Module]:
        """The leaf modules up to the end of a feature level, in the order of their definition."""
        if level >= len(self.body.feature_info.info):
            raise InputError(f"{self.name} has no stage {level}; lower frozen_stages.")
        # timm flattens some containers, so that `stages.0` becomes `stages_0`.
        last = self.body.feature_info.info[level]["module"].replace(".", "_") + "_"
        leaves = [(n, m) for n, m in self.body.named_modules() if not list(m.children())]
        inside = [i for i, (n, _) in enumerate(leaves) if last in f"{n}_".replace(".", "_")]
        first_run = [i for offset, i in enumerate(inside) if i == inside[0] + offset]
        if not first_run:
            raise InputError(f"Cannot find the stages of {self.name}; set frozen_stages=-1.")
        return [module for _, module in leaves[: first_run[-1] + 1]]

    def init_weights(self) -> None:
        """Load the ImageNet weights, or raise `InputError` if they are missing or do not fit."""
        if self.pretrained:
            source = _pretrained_model(self.name, self.pretrained, **self.options)
            self.body.load_state_dict(self._adapted(source).state_dict())

    def train(self, mode: bool = True) -> "TimmBackbone":
        """Set the mode, but keep frozen layers and, with `norm_eval`, BatchNorm in eval mode."""
        super().train(mode)
        for module in self._frozen:
            module.eval()
        if self.norm_eval:
            for module in self.modules():
                if isinstance(module, nn.modules.batchnorm._BatchNorm):
                    module.eval()
        return self

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        """Return the features of `out_indices`, each as (batch, channels, rows, columns)."""
        features = self.body(x)
        if getattr(self.body, "output_fmt", "NCHW") == "NHWC":
            features = [feature.permute(0, 3, 1, 2) for feature in features]
        return tuple(features if self.pyramid is None else self.pyramid(features))

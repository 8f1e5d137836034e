"""ImageNet backbones. Each gives a tuple of features and states their `channels` and `strides`."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import timm
import torch
from mmengine.model import BaseModule
from torch import Tensor, nn
from torchvision.models import vgg

from mmdgcl.accel.hardware import predicts_on_cpu
from mmdgcl.errors import InputError
from mmdgcl.functional.tiles import map_bands
from mmdgcl.registry import MODELS


def _pretrained_model(name: str, pretrained: bool | str, **options: Any) -> nn.Module:
    """timm's model with its ImageNet weights, from the hub or from the file `pretrained`."""
    if isinstance(pretrained, str):
        if not Path(pretrained).is_file():
            raise InputError(f"{pretrained}: no such file of backbone weights; check the path.")
        options["pretrained_cfg_overlay"] = {"file": pretrained}
    try:
        return timm.create_model(name, pretrained=True, **options)
    except Exception as error:  # the hub's clients share no base class
        raise InputError(
            f"Cannot get the ImageNet weights of {name} ({type(error).__name__}). Check the "
            f"connection to huggingface.co/timm/{name}, or download them and pass --cfg-options "
            "model.backbone.pretrained=FILE, or start from random weights with "
            "model.backbone.pretrained=False."
        ) from error


def _without_unused_stages(body: Any) -> Any:
    """timm's EfficientNets and MobileNets run their later stages for nothing, and DDP objects."""
    if hasattr(body, "_stage_out_idx") and body.feature_hooks is None:
        body.blocks = body.blocks[: max(body._stage_out_idx)]
    return body


@MODELS.register_module()
class VGG16BN(BaseModule):
    """MPCount's encoder. Built without VGG's classifier, which is eight times its size."""

    channels = (256, 512, 512)
    strides = (4, 8, 16)
    # The first two stages end with their pooling; each of the others gives a feature.
    _STAGE_STARTS = (0, 7, 14, 23, 33, 43)
    # In prediction, the first two take so many values of a map at once. They are the largest.
    _BAND = 4_500_000

    def __init__(self, pretrained: bool | str = True) -> None:
        super().__init__()
        self.pretrained = pretrained
        self.features = vgg.make_layers(vgg.cfgs["D"][:-1], batch_norm=True)

    def init_weights(self) -> None:
        if self.pretrained:
            source: Any = _pretrained_model("vgg16_bn.tv_in1k", self.pretrained)
            self.features.load_state_dict(source.features.state_dict())

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        outputs = []
        for index, (start, stop) in enumerate(pairwise(self._STAGE_STARTS)):
            stage = self.features[start:stop]
            if index < 2 and x.shape[-2] % 2 == x.shape[-1] % 2 == 0 and predicts_on_cpu(self, x):
                cells = torch.ones(x.shape[-2] // 2, x.shape[-1] // 2, dtype=torch.bool)
                bands = -(-x[:, 0].numel() * stage[0].out_channels // self._BAND)
                x = map_bands(stage, [x], cells, halo=1, bands=bands)
            else:
                # Layer by layer, so that the stage's input is freed.
                for layer in stage:
                    x = layer(x)
            outputs += [x] * (index >= 2)
        return tuple(outputs)


@MODELS.register_module()
class TimmBackbone(BaseModule):
    """Any timm model that can give features.

    Args:
        out_indices: timm's feature levels. By default those at strides 4 to 16, at most three.
        pretrained: True for the hub's weights, or a file of them. They are fetched only when
            training starts without a checkpoint.
        frozen_stages: Freeze everything up to this feature level, statistics too: for a ResNet,
            0 is the stem and 1 is `layer1`.
        norm_eval: Keep the statistics of every BatchNorm layer.
        options: Passed to `timm.create_model`, such as `dynamic_img_size=True` for a ViT.
        norms: A part that replaces some of a ResNet's normalisation, such as `IBN`.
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
    ) -> None:
        super().__init__()
        if ":" in name or not timm.is_model(name):
            raise InputError(f"timm has no model {name!r}; `timm.list_models()` gives the names.")
        self.name, self.pretrained, self.norm_eval = name, pretrained, norm_eval
        self.options = {**(options or {}), "features_only": True}
        if out_indices is None:
            levels: Any = timm.create_model(name, **self.options).feature_info
            out_indices = [i for i, at in enumerate(levels.info) if 4 <= at["reduction"] <= 16][-3:]
        self.options["out_indices"] = tuple(out_indices)
        self.norms = None if norms is None else MODELS.build(norms)
        self.body = self._adapted(timm.create_model(name, **self.options))
        self.channels = tuple(self.body.feature_info.channels())
        self.strides = tuple(self.body.feature_info.reduction())
        self._frozen = self._modules_through(frozen_stages) if frozen_stages >= 0 else []
        for module in self._frozen:
            module.requires_grad_(False)
        # Some blocks hold a parameter of their own, such as ConvNeXt's layer scale.
        for block in self.body.modules():
            if set(block.children()) & set(self._frozen) and not any(
                weight.requires_grad for part in block.children() for weight in part.parameters()
            ):
                block.requires_grad_(False)

    def _adapted(self, body: nn.Module) -> Any:
        if self.norms is not None:
            self.norms(body)
        return _without_unused_stages(body)

    def _modules_through(self, level: int) -> list[nn.Module]:
        """The leaf modules up to the end of a feature level, in the order of their definition."""
        # timm flattens some containers, so that `stages.0` becomes `stages_0`.
        last = self.body.feature_info.info[level]["module"].replace(".", "_") + "_"
        leaves = [(n, m) for n, m in self.body.named_modules() if not list(m.children())]
        inside = [i for i, (n, _) in enumerate(leaves) if last in f"{n}_".replace(".", "_")]
        first_run = [i for offset, i in enumerate(inside) if i == inside[0] + offset]
        if not first_run:
            raise InputError(f"Cannot find the stages of {self.name}; set frozen_stages=-1.")
        return [module for _, module in leaves[: first_run[-1] + 1]]

    def init_weights(self) -> None:
        if self.pretrained:
            source = _pretrained_model(self.name, self.pretrained, **self.options)
            self.body.load_state_dict(self._adapted(source).state_dict())

    def train(self, mode: bool = True) -> "TimmBackbone":
        super().train(mode)
        for module in self._frozen:
            module.eval()
        if self.norm_eval:
            for module in self.modules():
                if isinstance(module, nn.modules.batchnorm._BatchNorm):
                    module.eval()
        return self

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        features = self.body(x)
        if getattr(self.body, "output_fmt", "NCHW") == "NHWC":
            features = [feature.permute(0, 3, 1, 2) for feature in features]
        return tuple(features)

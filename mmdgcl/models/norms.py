"""Normalisations that remove an image's style, each put into a timm ResNet by `TimmBackbone.norms`.

Each is called with the ResNet. A layer that replaces a BatchNorm takes over its scale and shift.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _NormBase

from mmdgcl.errors import InputError
from mmdgcl.functional.whitening import inverse_root, moments
from mmdgcl.registry import MODELS


def _stages(resnet: nn.Module, count: int) -> list[Any]:
    if not hasattr(resnet, "layer1"):
        raise InputError("backbone.norms fits timm's ResNets only; choose one, or remove the key.")
    return [stage for name, stage in resnet.named_children() if name.startswith("layer")][:count]


def _inheriting(layer: Any, old: Any, channels: slice = slice(None)) -> Any:
    state = {key: value[channels] for key, value in old.state_dict().items() if value.ndim}
    layer.load_state_dict({k: state.get(k, own) for k, own in layer.state_dict().items()})
    return layer


class _HalfInstanceNorm(nn.Module):
    def __init__(self, old: nn.BatchNorm2d) -> None:
        super().__init__()
        self.half_width = half = old.num_features // 2
        self.instance = _inheriting(nn.InstanceNorm2d(half, affine=True), old, slice(half))
        self.batch = _inheriting(nn.BatchNorm2d(old.num_features - half), old, slice(half, None))

    def forward(self, x: Tensor) -> Tensor:
        first, second = x.tensor_split([self.half_width], 1)
        return torch.cat([self.instance(first), self.batch(second)], 1)


@MODELS.register_module()
class IBN:
    """Adds IBN-Net's instance normalisation to a timm ResNet (Pan et al., ECCV 2018).

    Args:
        variant: `a` normalises half the channels of each block's first convolution by instance, in
            three stages. `b` does so with the stem, and with the sum that ends each of two stages.
        affine: Whether the layers of variant `b` learn a scale and a shift.

    Raises:
        InputError: The variant is unknown.
    """

    def __init__(self, variant: str = "b", affine: bool = True) -> None:
        if variant not in ("a", "b"):
            raise InputError(f"variant={variant!r} is unknown; use 'a' or 'b'.")
        self.variant, self.affine = variant, affine

    def __call__(self, resnet: Any) -> None:
        if self.variant == "a":
            for stage in _stages(resnet, 3):
                for block in stage:
                    block.bn1 = _HalfInstanceNorm(block.bn1)
            return
        # The ReLUs are not in place, since SelectiveWhiteningLoss reads what goes into them.
        for *_, block in _stages(resnet, 2):
            last = 3 if hasattr(block, "bn3") else 2
            norm = nn.InstanceNorm2d(getattr(block, f"bn{last}").num_features, affine=self.affine)
            setattr(block, f"act{last}", nn.Sequential(norm, nn.ReLU()))
        stem = nn.InstanceNorm2d(resnet.bn1.num_features, affine=self.affine)
        resnet.bn1, resnet.act1 = _inheriting(stem, resnet.bn1), nn.ReLU()


class SwitchableWhitening2d(_NormBase):
    """Whitens groups of channels by a learned mix of the batch's and the image's own moments."""

    running_mean: Tensor
    running_cov: Tensor

    def __init__(self, channels: int, group: int = 16, iterations: int = 5) -> None:
        if channels % group:
            raise InputError(
                f"Groups of {group} do not divide {channels} channels; change `group`."
            )
        super().__init__(channels)
        self.group, self.iterations = group, iterations
        self.running_var = None
        self.register_buffer("running_cov", torch.eye(group).repeat(channels // group, 1, 1))
        # For the mean and for the covariance: the logits of the batch and of the instance.
        self.switches = nn.Parameter(torch.zeros(2, 2))

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            groups = x.float().flatten(2).unflatten(1, (-1, self.group))
            mean, cov = moments(groups)
            batch_mean, batch_cov = self.running_mean.view(-1, self.group, 1), self.running_cov
            if self.training:
                # The law of total covariance saves a second pass over the feature.
                batch_mean, between = moments(mean.squeeze(-1).permute(1, 2, 0))
                batch_cov = cov.mean(0) + between
                self.running_mean.lerp_(batch_mean.detach().flatten(), 0.1)
                self.running_cov.lerp_(batch_cov.detach(), 0.1)
            of_mean, of_cov = self.switches.softmax(1)[:, 1]
            cov = batch_cov.lerp(cov, of_cov) + self.eps * torch.eye(self.group, device=x.device)
            white = inverse_root(cov, self.iterations) @ (groups - batch_mean.lerp(mean, of_mean))
            output = white.reshape(x.shape) * self.weight[:, None, None] + self.bias[:, None, None]
        return output.to(x.dtype)


@MODELS.register_module()
class SwitchableWhitening:
    """Adds switchable whitening to a timm ResNet (Pan et al., ICCV 2019).

    It goes in the stem, and in every second block of three stages.

    Args:
        group: The channels that are whitened together.
        iterations: The Newton iterations that find the whitening matrix.
    """

    def __init__(self, group: int = 16, iterations: int = 5) -> None:
        self.group, self.iterations = group, iterations

    def __call__(self, resnet: Any) -> None:
        places = [(block, "bn2") for stage in _stages(resnet, 3) for block in stage[1::2]]
        for parent, name in [(resnet, "bn1"), *places]:
            old = getattr(parent, name)
            layer = SwitchableWhitening2d(old.num_features, self.group, self.iterations)
            setattr(parent, name, _inheriting(layer, old))

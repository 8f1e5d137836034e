"""MPCount's parts, computed in a cheaper order that gives the same values.

On any device, the fusion runs before upsampling and the density head is applied to the memory's
vectors. In prediction on a CPU the gate is decided first, what it shuts is skipped, and large
maps go in bands of rows, which bounds the memory.

gate  (batch, 1, patch rows, patch columns) bool, at the stride of the deepest feature
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmdgcl.accel.bands import map_bands
from mmdgcl.accel.layers import in_turn
from mmdgcl.accel.matmul import linear
from mmdgcl.accel.patching import is_hooked, predicts_on_cpu, replace
from mmdgcl.models.backbones import VGG16BN
from mmdgcl.models.counting import (
    AttentionMemory,
    CrowdCounter,
    DensityHead,
    MPCountDecoder,
    PatchHead,
)

# What is taken at once: values of a map in VGG's first stages, positions in a level of the
# decoder, and positions that attend to the memory.
_VGG_BAND, _DECODER_BAND, _QUERIES = 4_500_000, 12_288, 1024
_VGG_STAGE_STARTS = (0, 7, 14, 23, 33, 43)


def rewrite_mpcount(model: nn.Module) -> None:
    """Rewrite those of MPCount's parts that a model has. Subclasses of the parts are left alone."""
    forwards: dict[type, Callable[..., Any]] = {
        VGG16BN: _vgg,
        MPCountDecoder: _decoder,
        DensityHead: _density_head,
    }
    for part in model.modules():
        if type(part) in forwards:
            replace(part, "forward", forwards[type(part)])
    if isinstance(model, CrowdCounter):
        kind, heads = type(model), (type(model.density_head), type(model.patch_head))
        inherited = kind.maps is CrowdCounter.maps and kind.extract is CrowdCounter.extract
        if inherited and heads == (DensityHead, PatchHead) and type(model.neck) is MPCountDecoder:
            replace(model, "maps", _gate_first)


def _gate_first(model: Any, images: Tensor) -> tuple[Tensor, ...]:
    if not predicts_on_cpu(model, images):
        return type(model).maps(model, images)
    head, patch_head = model.density_head, model.patch_head
    features = model.backbone(model.data_preprocessor.normalise(images))
    logits = patch_head(features[-1])
    gate = patch_head.is_open(logits)
    cells, _ = _density_head(head, _decoder(model.neck, features, gate), model.memory, gate)
    return head.summable(patch_head.apply_gate(cells, gate, head.stride)), logits.sigmoid()


def _vgg(backbone: VGG16BN, x: Tensor) -> tuple[Tensor, ...]:
    if not predicts_on_cpu(backbone, x) or x.shape[-2] % 4 or x.shape[-1] % 4:
        return VGG16BN.forward(backbone, x)
    stages = [backbone.features[start:stop] for start, stop in pairwise(_VGG_STAGE_STARTS)]
    # The first two stages have the largest maps, and end with their pooling.
    for stage in stages[:2]:
        cells = torch.ones(x.shape[-2] // 2, x.shape[-1] // 2, dtype=torch.bool)
        bands = -(-x[:, 0].numel() * stage[0].out_channels // _VGG_BAND)
        x = map_bands(partial(in_turn, stage), [x], cells, halo=1, bands=bands)
    features = []
    for stage in stages[2:]:
        x = in_turn(stage, x)
        features.append(x)
    return tuple(features)


def _decoder(neck: Any, features: Sequence[Tensor], gate: Tensor | None = None) -> Tensor:
    """Return the decoder's feature, which outside the open patches of `gate` may be zero."""
    if is_hooked(neck):
        return MPCountDecoder.forward(neck, features)
    deepest, last = features[-1], len(neck.levels)
    banded = predicts_on_cpu(neck, deepest)
    # In positions of the deepest level: how far each level sees, and then the fusion.
    strides = [neck.stride * enlarge.factor for enlarge in neck.to_finest]
    seen = (2 * fine + coarse // 2 for coarse, fine in pairwise(strides))
    halos = [2, *(-(-pixels // strides[0]) for pixels in seen), 1]

    def run(step: int, function: Callable[..., Tensor], inputs: list[Tensor]) -> Tensor:
        if not banded:
            return function(*inputs)
        wanted = torch.ones(deepest.shape[-2:]) if gate is None else gate.any(0)[0].float()
        reach = sum(halos[step + 1 :])
        wanted = F.max_pool2d(wanted[None], 2 * reach + 1, 1, reach)[0] > 0
        # The fusion holds more at once, and its halo costs little.
        bands = -(-inputs[-1][0, 0].numel() * (4 if step == last else 1) // _DECODER_BAND)
        return map_bands(function, inputs, wanted, halos[step], bands)

    decoded: list[Tensor] = []
    for step in range(last):
        decoded.append(run(step, partial(_level, neck, step), [*decoded[-1:], features[-1 - step]]))
    return run(last, partial(_fused, neck), decoded)


def _level(neck: Any, index: int, *inputs: Tensor) -> Tensor:
    x = torch.cat([neck.to_next[index - 1](inputs[0]), inputs[1]], 1) if index else inputs[0]
    # Block by block, so that the joined maps are freed early.
    for block in neck.levels[index]:
        x = block(x)
    return x


def _fused(neck: Any, *decoded: Tensor) -> Tensor:
    conv, norm, activation = neck.fuse
    # The fusion's input channels run from the finest level to the deepest.
    weights = conv.weight.split([x.shape[1] for x in decoded[::-1]], 1)[::-1]
    # Fixed upsampling commutes with a 1x1 convolution, which is cheaper before it.
    parts = (
        enlarge(F.conv2d(x, weight)) if enlarge.conv is None else F.conv2d(enlarge(x), weight)
        for x, weight, enlarge in zip(decoded, weights, neck.to_finest, strict=True)
    )
    fused = next(parts)
    for part in parts:
        fused += part
    return activation(norm(fused))


def _density_head(
    head: DensityHead, feature: Tensor, memory: nn.Module | None, gate: Tensor | None = None
) -> tuple[Tensor, Tensor | None]:
    """Apply the head's linear layer to the bank, so that the rebuilt feature is never made.

    In prediction on a CPU no attention is returned, and only the open patches of `gate` are right.
    """
    watched = is_hooked(head) or is_hooked(nn.ModuleList([memory] if memory else []))
    if type(memory) is not AttentionMemory or watched:
        return DensityHead.forward(head, feature, memory)
    batch, channels, rows, columns = feature.shape
    in_float32 = partial(torch.autocast, feature.device.type, enabled=False)
    queries, keys = feature.flatten(2).transpose(1, 2), memory.bank.T.contiguous() / channels**0.5
    with in_float32():
        values = (head.conv.weight.flatten(1) @ memory.bank).T

    def read(queries: Tensor) -> tuple[Tensor, Tensor]:
        attention = linear(queries, keys).softmax(-1, dtype=torch.float32)
        with in_float32():
            return attention @ values, attention

    if predicts_on_cpu(head, feature):
        output, attention = values.new_zeros(batch, rows * columns, values.shape[1]), None
        gate = torch.ones(batch, 1, 1, 1) if gate is None else gate
        wanted = F.interpolate(gate.float(), (rows, columns), mode="nearest-exact").flatten(1)
        for image in range(batch):
            for chunk in wanted[image].nonzero()[:, 0].split(_QUERIES):
                output[image, chunk] = read(queries[image].index_select(0, chunk))[0]
    else:
        output, attention = read(queries)
    with in_float32():
        output = output if head.conv.bias is None else output + head.conv.bias
        return head.to_cells(
            output.transpose(1, 2).reshape(batch, values.shape[1], rows, columns)
        ), attention

"""A model's size and its cost for one image."""

from dataclasses import dataclass

import torch
from mmengine.config import Config
from mmengine.model import revert_sync_batchnorm
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from mmdgcl import tasks
from mmdgcl.checkpoint.models import build_model
from mmdgcl.errors import InputError


@dataclass(frozen=True)
class Complexity:
    """A model's size and cost.

    Attributes:
        parameters: The number of parameters in each top-level part.
        multiply_adds: Those of convolutions, matmuls and attention. Papers call them FLOPs.
    """

    parameters: dict[str, int]
    multiply_adds: int


def measure(cfg: Config, size_hw: tuple[int, int]) -> Complexity:
    """Count the parameters of a config's model, and its multiply-adds for one input of a size.

    Raises:
        InputError: The config has no model, or a side is no multiple of 32.
    """
    if not all(32 <= side <= 8192 and side % 32 == 0 for side in size_hw):
        raise InputError(f"The shape is {size_hw}; give multiples of 32, up to 8192.")
    model = build_model(cfg.get("model") or {}, cfg.get("default_scope") or "mmdet")
    model = revert_sync_batchnorm(model).eval()
    samples = None
    if tasks.task_of(cfg.model) is tasks.DETECTION:
        from mmdet.structures import DetDataSample

        shapes = dict.fromkeys(
            ("img_shape", "ori_shape", "pad_shape", "batch_input_shape"), size_hw
        )
        samples = [DetDataSample(metainfo=shapes)]
    image = torch.rand(1, 3, *size_hw, generator=torch.Generator().manual_seed(0))
    # With gradients on and plain attention, no fused kernel hides its work from the counter.
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        model(image, samples, mode="tensor")
    parameters: dict[str, int] = {}
    for name, weight in model.named_parameters():
        part = name.partition(".")[0]
        parameters[part] = parameters.get(part, 0) + weight.numel()
    return Complexity(parameters, counter.get_total_flops() // 2)

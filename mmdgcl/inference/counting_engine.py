"""A counter made ready for prediction."""

import logging
import os
from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch

from mmdgcl.accel.hardware import PRECISIONS, autocast, checked_device, int8_device
from mmdgcl.accel.prediction import chunk_perceptrons, fold_batch_norms, use_int8
from mmdgcl.checkpoint.models import load_model
from mmdgcl.errors import InputError
from mmdgcl.models.counting import CrowdCounter
from mmdgcl.models.counting.preprocessor import checked_size_range
from mmdgcl.structures import CountMap

Weights = str | os.PathLike[str] | None
SizeRange = Sequence[int] | Literal["full"] | None

logger = logging.getLogger(__name__)


def load_counter(weights: Weights = None, size_range: SizeRange = None) -> CrowdCounter:
    """The counter in `weights` on the CPU, for prediction only."""
    model, _ = load_model(weights)
    if not isinstance(model, CrowdCounter):
        raise InputError(f"{weights} holds a detector, not a counter; use `mmdgcl detect`.")
    if size_range is not None:
        chosen = None if isinstance(size_range, str) and size_range == "full" else size_range
        model.data_preprocessor.size_range = checked_size_range(chosen)
    fold_batch_norms(model.requires_grad_(False))
    chunk_perceptrons(model)
    return model


class CountingEngine:
    """Counts upright RGB images of bytes.

    Args:
        weights: Our checkpoint or safetensors, or the MPCount authors'. None is the bundled one.
        precision: `fp32`, `bf16`, `auto` for `bf16` where the hardware has it, or `int8`.
        size_range: Replaces the model's range for the short side; `"full"` never resizes.
    """

    def __init__(
        self,
        weights: Weights = None,
        precision: str = "auto",
        device: str | torch.device | None = None,
        size_range: SizeRange = None,
    ) -> None:
        if precision not in (known := (*PRECISIONS, "int8")):
            raise InputError(f"The precision {precision!r} is unknown; choose one of {known}.")
        self.precision = precision
        self.device = int8_device(device) if precision == "int8" else checked_device(device)
        self.model = load_counter(weights, size_range).to(self.device)
        if precision == "int8":
            converted = use_int8(self.model)
            logger.warning(
                f"int8: {converted} convolutions run in 8 bits, calibrated on each "
                "image itself as it is counted."
            )

    def __call__(self, image: np.ndarray) -> CountMap:
        return self.count_all([image])[0]

    def count_all(self, images: Sequence[np.ndarray]) -> list[CountMap]:
        pixels = [torch.from_numpy(np.require(image, requirements=["C", "W"])) for image in images]
        inputs = [image.permute(2, 0, 1) for image in pixels]
        floats = "fp32" if self.precision == "int8" else self.precision
        with torch.no_grad(), autocast(floats, self.device):
            return [sample.pred_map for sample in self.model(inputs, mode="predict")]

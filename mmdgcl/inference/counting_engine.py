"""A counter made ready for prediction."""

import os
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import torch

from mmdgcl import accel, tasks
from mmdgcl.accel.hardware import checked_device, int8_device
from mmdgcl.checkpoint.models import load_model
from mmdgcl.errors import InputError
from mmdgcl.functional.count_range import CountRange
from mmdgcl.models.counting.preprocessor import checked_size_range
from mmdgcl.structures import CountMap

Weights = str | os.PathLike[str] | None
SizeRange = Sequence[int] | Literal["full"] | None


class CountingEngine:
    """Turns upright RGB uint8 images into density maps. The arguments are `CountInferencer`'s.

    Attributes:
        model: The counter.
        count_range: The calibration of its range. None if the weights have none, or if another
            size range was asked for, at which the errors were not measured.
    """

    def __init__(
        self,
        weights: Weights = None,
        precision: str = "auto",
        device: str | torch.device | None = None,
        size_range: SizeRange = None,
        optimize: bool = True,
    ) -> None:
        self.device = int8_device(device) if precision == "int8" else checked_device(device)
        model: Any
        model, description = load_model(weights)
        tasks.require(tasks.COUNTING, description["model"], weights)
        self.count_range = None
        if size_range is not None:
            chosen = None if isinstance(size_range, str) and size_range == "full" else size_range
            model.data_preprocessor.size_range = checked_size_range(chosen)
        elif stored := description.get("count_range"):
            try:
                self.count_range = CountRange(**stored)
            except TypeError:
                raise InputError(f"{weights} has an unknown count_range; upgrade mmdgcl.") from None
        self.model = accel.optimize(model.to(self.device), precision, enabled=optimize)

    def __call__(self, image: np.ndarray) -> CountMap:
        """Return the density map of one image."""
        return self.count_all([image])[0]

    @torch.no_grad()
    def count_all(self, images: Sequence[np.ndarray]) -> list[CountMap]:
        """Return the density map of each image. Those of one size share a pass."""
        pixels = [torch.from_numpy(np.require(image, requirements=["C", "W"])) for image in images]
        inputs = [image.permute(2, 0, 1) for image in pixels]
        return [sample.pred_map for sample in self.model(inputs, mode="predict")]

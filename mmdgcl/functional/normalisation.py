"""Turning bytes into a network's input."""

import torch
from torch import Tensor


def normalised(images: Tensor, mean: Tensor, std: Tensor) -> Tensor:
    """Return `(images - mean) / std`, channels last, for (batch, 3, height, width) images."""
    # By whole rows: torch does not vectorise a broadcast over three channels.
    pixels, width = images.permute(0, 2, 3, 1), images.shape[3]
    mean, std = (each.flatten().expand(width, -1).flatten() for each in (mean, std))
    rows = pixels.flatten(2).to(torch.float32, copy=True)
    return rows.sub_(mean).div_(std).view(pixels.shape).permute(0, 3, 1, 2)

"""Where the photos of several sites lie in a backbone's features."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.model import revert_sync_batchnorm
from torch import Tensor

from mmdgcl.accel.hardware import checked_device
from mmdgcl.checkpoint.models import load_model
from mmdgcl.errors import InputError
from mmdgcl.functional.metrics.domain_gap import gap, principal_plane, standardised
from mmdgcl.functional.resize import resize
from mmdgcl.io.atomic import Output
from mmdgcl.io.folders import Skipped
from mmdgcl.io.media.images import read_image
from mmdgcl.io.media.sources import find_sources
from mmdgcl.models.counting import CrowdCounter
from mmdgcl.visualization.domains import domains_figure
from mmdgcl.visualization.figure import check_figure_path, save_figure

# Every photo gets this size, so that neither its pixels nor its shape tell the sets apart.
SIZE_HW = (384, 512)


@dataclass
class DomainMap:
    """The domain gaps between sets of photos.

    Attributes:
        points: Each set's (images, 2) places in the plot.
        gaps: For each pair, from 0 to 1, measured in all the features.
        path: Where the plot went.
        skipped: The files that were left out.
    """

    points: dict[str, np.ndarray]
    gaps: dict[tuple[str, str], float]
    path: Path
    skipped: Skipped


def _sample(name: str, limit: int, seed: int, skipped: Skipped) -> list[str]:
    sources = find_sources(name, skipped)
    for source in sources:
        if source.error:
            raise source.error
        if source.is_video:
            skipped.add(source, "a video")
    photos = [str(source) for source in sources if not source.is_video]
    if len(photos) < 2:
        raise InputError(f"{name} has {len(photos)} photos; give a folder or glob of two or more.")
    photos = [photos[index] for index in np.random.RandomState(seed).permutation(len(photos))]
    for photo in photos[limit:]:
        skipped.add(photo, "past --max-images")
    return photos[:limit]


@torch.inference_mode()
def _features(model: Any, path: str, device: torch.device) -> np.ndarray:
    """The mean of each channel at each of the backbone's levels."""
    pixels = torch.from_numpy(read_image(path).copy()).permute(2, 0, 1)
    rgb: Tensor = resize(pixels[None], SIZE_HW).to(device)
    if isinstance(model, CrowdCounter):
        batch = model.data_preprocessor.normalise(rgb)
    else:
        batch = model.data_preprocessor({"inputs": [rgb[0].flip(0)]})["inputs"]
    return torch.cat([level.mean((0, 2, 3)) for level in model.backbone(batch)]).cpu().numpy()


def map_domains(
    sets: Sequence[str],
    out: str | os.PathLike[str],
    weights: str | os.PathLike[str] | None = None,
    *,
    max_images: int = 100,
    seed: int = 0,
    device: str | None = None,
    progress: Callable[[Sequence[str]], Any] = iter,
) -> DomainMap:
    """Plot where the photos of several sites lie in a backbone's features.

    Args:
        sets: Folders or globs.
        out: A PNG, PDF or SVG file. If it is another input's or was edited, a number is added.
        weights: A counter or a detector; by default the bundled counter.
        max_images: The most photos to take from each set, at random by `seed`.
        seed: Chooses those photos.
        device: Such as `cpu`; by default a GPU if there is one.
        progress: Wraps each set's list of photos, as `tqdm` does.

    Raises:
        InputError: There are too few sets or photos, or a photo cannot be read.
    """
    if len(set(sets)) < 2 or max_images < 2:
        raise InputError("Give two or more different sets, and allow two or more images of each.")
    check_figure_path(out)
    skipped = Skipped()
    photos = {name: _sample(name, max_images, seed, skipped) for name in sets}
    where = checked_device(device)
    model = revert_sync_batchnorm(load_model(weights)[0]).to(where).eval()
    raw = [np.stack([_features(model, p, where) for p in progress(one)]) for one in photos.values()]
    features = dict(zip(photos, standardised(raw), strict=True))
    plane, explained = principal_plane(list(features.values()))
    points = dict(zip(photos, plane, strict=True))
    output = Output(out, repr([list(map(os.path.abspath, sets)), weights, max_images, seed]))
    with output.writing() as partial:
        save_figure(domains_figure(points, explained), partial)
    gaps = {(a, b): gap(features[a], features[b]) for a, b in combinations(features, 2)}
    return DomainMap(points, gaps, output.path, skipped)

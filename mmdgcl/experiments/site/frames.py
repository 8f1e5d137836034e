"""Exporting varied frames, with the predicted heads as LabelMe points to correct."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from mmdgcl.errors import InputError
from mmdgcl.functional.polygons import outside, polygon_mask
from mmdgcl.functional.variety import VariedPool
from mmdgcl.inference.counting_engine import CountingEngine
from mmdgcl.io.media.frame_status import is_still, thumbnail
from mmdgcl.io.media.images import write_image
from mmdgcl.io.points.labelme import write_predictions
from mmdgcl.io.zones import View

MAX_FRAMES = 500


class _Candidate(NamedTuple):
    stem: str
    image: np.ndarray
    small: np.ndarray
    view: View | None


class FrameExport:
    """Is offered frames, and keeps the `number` of each camera that differ the most."""

    def __init__(self, number: int) -> None:
        if not 1 <= number <= MAX_FRAMES:
            raise InputError(f"cannot export {number} frames a camera; ask for 1 to {MAX_FRAMES}")
        self.number = number
        self.pools: dict[str, VariedPool[_Candidate]] = {}

    def offer(self, camera: str, stem: str, image: np.ndarray, view: View | None = None) -> None:
        """`stem` names the files. Its order must be that of time, by which frames are held out."""
        view = view.scaled((image.shape[0], image.shape[1])) if view else None
        pool = self.pools.setdefault(camera, VariedPool(self.number))
        small = thumbnail(image)
        if not any(is_still(small, kept.small) for kept in pool.items):
            look = np.asarray(Image.fromarray(small.astype(np.float32)).resize((96, 64))).ravel()
            # Light counts for less than where people stand.
            pool.add(_Candidate(stem, image, small, view), look - 0.75 * look.mean())

    def save(self, engine: CountingEngine, folder: str | os.PathLike[str]) -> Iterator[Path]:
        """Write `folder/CAMERA/STEM.jpg` and `.json`, and yield the images' paths.

        A frame that is there already is passed over, as its labels may have been corrected.
        """
        for camera, pool in self.pools.items():
            for stem, image, _, view in pool.items:
                path = Path(folder, camera, f"{stem}.jpg")
                if path.exists() or path.with_suffix(".json").exists():
                    continue
                size_hw, masks = (image.shape[0], image.shape[1]), view.excluded if view else []
                heads = outside(engine(image).points(), polygon_mask(masks, size_hw))
                write_image(path, image)
                write_predictions(path, size_hw, heads, masks)
                yield path

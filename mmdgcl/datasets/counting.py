"""The base of the counting data sets."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmdgcl.datasets.holdout import HoldoutDataset


class Scene(NamedTuple):
    """An image, and its heads as (N, 2) xy in the upright image."""

    path: Path
    points_xy: np.ndarray


class CountingDataset(HoldoutDataset):
    """Images with one point a head. A subclass implements `load_scenes`."""

    METAINFO = {"classes": ("person",)}

    def load_scenes(self) -> list[Scene]:
        """Return all the scenes.

        Raises:
            MissingDataError: The set is not on disk.
        """
        raise NotImplementedError

    def load_data_list(self) -> list[dict[str, Any]]:
        """Return `img_path` and `points` for each scene of this part, in the order of the paths."""
        scenes = sorted(self.load_scenes(), key=lambda scene: scene.path.as_posix())
        return self._own_part([{"img_path": str(path), "points": xy} for path, xy in scenes])

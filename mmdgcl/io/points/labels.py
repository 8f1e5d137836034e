"""What every reader of point labels gives."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np


@dataclass(eq=False)
class PointLabels:
    """One image's labels, as their file states them."""

    file: Path
    image: str | None = None  # its name or path; None if only the file's own name tells
    size_hw: tuple[int, int] | None = None  # of the image that was labelled
    # By class name, which is "" where the format has none: x, y, x, y, ...
    coordinates: dict[str, list[float]] = field(default_factory=dict)
    # By class name: why some of its marks are no heads. That is a fault if the class is counted.
    unusable: dict[str, str] = field(default_factory=dict)
    # (corners, 2) polygons around what was left unlabelled.
    masks: list[np.ndarray] = field(default_factory=list)
    uncorrected: bool = False  # these are the counter's own predictions

    def add(self, name: str, x: float, y: float) -> None:
        self.coordinates.setdefault(name, []).extend((x, y))

"""A camera's zones on pictures of one size."""

from dataclasses import dataclass

import numpy as np

from mmdgcl.functional.polygons import polygon_mask
from mmdgcl.io.zones import View


@dataclass(frozen=True)
class ZoneCount:
    """The people in one zone.

    Attributes:
        count: Their number.
        per_m2: People per square metre. None if the zone states no area.
        low: The lower end of a counter's 90% range, or None.
        high: Its upper end.
    """

    count: float
    per_m2: float | None
    low: int | None = None
    high: int | None = None


class ZoneMasks:
    """The pixels of a view's zones and excluded areas.

    Raises:
        InputError: `size_hw` has another aspect ratio than the view.
    """

    def __init__(self, view: View, size_hw: tuple[int, int]) -> None:
        self.view = view.scaled(size_hw)
        self.excluded = polygon_mask(self.view.excluded, size_hw)
        self._zones = {}
        for name, zone in self.view.zones.items():
            corners = np.concatenate(zone.polygons).clip(0, size_hw[::-1])
            (left, top), (right, bottom) = corners.min(0).astype(int), corners.max(0).astype(int)
            box = np.s_[top : bottom + 1, left : right + 1]
            self._zones[name] = box, polygon_mask(zone.polygons, size_hw)[box].copy()

    def counts(self, density: np.ndarray) -> dict[str, ZoneCount]:
        """Return the sum of a density map over each zone."""
        return {
            name: self._count(name, float(density[box][mask].sum(dtype=np.float64)))
            for name, (box, mask) in self._zones.items()
        }

    def point_counts(self, points: np.ndarray) -> dict[str, ZoneCount]:
        """Return how many of the (N, 2) xy points lie in each zone."""
        inside = self.contains(points)
        return {name: self._count(name, int(flags.sum())) for name, flags in inside.items()}

    def contains(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """Return for each zone which of the (N, 2) xy points lie in it."""
        return {
            name: _on(mask, points - (columns.start, rows.start))
            for name, ((rows, columns), mask) in self._zones.items()
        }

    def excludes(self, points: np.ndarray) -> np.ndarray:
        """Return which of the (N, 2) xy points lie in an excluded area."""
        return _on(self.excluded, points)

    def _count(self, name: str, count: float) -> ZoneCount:
        area = self.view.zones[name].area_m2
        return ZoneCount(count, count / area if area else None)


def _on(mask: np.ndarray, points: np.ndarray) -> np.ndarray:
    pixels = np.floor(points).astype(int)
    found = ((pixels >= 0) & (pixels < mask.shape[::-1])).all(1)
    found[found] = mask[pixels[found, 1], pixels[found, 0]]
    return found

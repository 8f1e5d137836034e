"""Choosing pictures that differ, from a stream too long to keep."""

from typing import Generic, TypeVar

import numpy as np

Item = TypeVar("Item")


class VariedPool(Generic[Item]):
    """Keeps the items that differ the most, in their appearance and in their count of people.

    Busy frames all look different and quiet ones alike, so appearance alone would keep only busy
    ones. The quietest and the busiest always stay.

    Args:
        size: How many to keep. Past that, one of the two that are most alike goes.

    Attributes:
        items: Those that are kept, in the order in which they came.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self.items: list[Item] = []
        self._features: list[np.ndarray] = []
        self._counts: list[float] = []
        self._distances = np.zeros((0, 0))

    def is_novel(self, features: np.ndarray) -> bool:
        """Return whether there is room, or these features lie further out than most kept ones."""
        if len(self.items) < self.size:
            return True
        return bool(min(self._distances_to(features)) > np.median(self._distances.min(1)))

    def add(self, item: Item, features: np.ndarray, count: float = 0.0) -> Item | None:
        """Offer an item.

        Args:
            item: Anything.
            features: A vector of its appearance, of one length for all items.
            count: How many people it shows.

        Returns:
            The item that has to go, which may be this one; None while there is room.
        """
        self._distances = np.pad(self._distances, (0, 1), constant_values=np.inf)
        self._distances[-1, :-1] = self._distances[:-1, -1] = self._distances_to(features)
        self.items.append(item)
        self._features.append(features)
        self._counts.append(count)
        if len(self.items) <= self.size:
            return None
        gone = self._most_redundant()
        del self._features[gone], self._counts[gone]
        self._distances = np.delete(np.delete(self._distances, gone, 0), gone, 1)
        return self.items.pop(gone)

    def _distances_to(self, features: np.ndarray) -> list[float]:
        return [float(np.abs(features - other).mean()) for other in self._features]

    def _most_redundant(self) -> int:
        counts = np.array(self._counts)
        # Counts within a few people, or a fifth, are alike: that is the counter's own error.
        least = max(3.0, 0.2 * counts.max())
        spread = max(np.ptp(counts), least)
        # An even step in the count weighs as much as the two most unlike pictures.
        distances = self._distances / (self._distances[np.isfinite(self._distances)].max() or 1)
        distances += self.size * np.abs(counts - counts[:, None]) / spread
        ends = (counts.argmin(), counts.argmax()) if self.size > 1 and spread > least else ()
        # Of the closest pair, the one whose next neighbour is closer too; or else the later.
        nearest = np.sort(distances, 1)[:, :2].tolist()
        others = (index for index in reversed(range(len(counts))) if index not in ends)
        return min(others, key=nearest.__getitem__)

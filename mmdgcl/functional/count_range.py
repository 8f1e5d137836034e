"""The 90% range of a count, and its calibration on labelled images."""

import math
from dataclasses import astuple, dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

COVERAGE = 0.9


@dataclass(frozen=True)
class CountRange:
    """A prediction interval of `relative * n + root * sqrt(n) + constant` around a count `n`.

    The first term stands for a place's steady bias, the others for single heads missed or
    invented. An image on whose count the model's scales differ by d people gets `disagreement * d`
    more. `dataclasses.asdict` gives what a model's description stores as `count_range`.
    """

    relative: float = 1.0
    root: float = 1.0
    constant: float = 1.0
    disagreement: float = 0.0

    def margin(self, count: ArrayLike) -> np.ndarray:
        """Return the half width of the range at each count."""
        count = np.maximum(count, 0.0)
        return self.relative * count + self.root * np.sqrt(count) + self.constant

    def bounds(self, count: float) -> tuple[int, int]:
        """Return `low` and `high`: whole numbers, as true counts are, with `count` between them."""
        margin = float(self.margin(count))
        low = min(math.ceil(count - margin), math.floor(count))
        return max(low, 0), max(math.floor(count + margin), math.ceil(count))

    def for_image(self, count: float, disagreement: float) -> "CountRange":
        """Return the range of one image's count and, in proportion, of its zones' counts."""
        share = self.disagreement * disagreement / max(count, 1e-6)
        return replace(self, relative=self.relative + share, disagreement=0.0)


_WITH_DISAGREEMENT = CountRange(relative=0.1, root=0.0, constant=0.25, disagreement=1.0)


def rounded(count: float, low: int, high: int) -> tuple[int, int, int]:
    """Return a count and its bounds with no more digits than the range supports.

    The step is the largest power of ten within half the range, and the bounds round outwards.
    """
    step = 10 ** int(math.log10(max((high - low) / 2, 1)))
    return round(count / step) * step, low // step * step, -(-high // step) * step


def calibrate_range(
    predicted: ArrayLike,
    true: ArrayLike,
    places: ArrayLike | None = None,
    disagreements: ArrayLike | None = None,
) -> CountRange:
    """Return the narrowest range of a fixed shape that holds 90% of each place's counts.

    This is split conformal prediction. With fewer than nine images of a place, no range can
    promise 90%, and its largest error is used.

    Args:
        predicted: The counts of images that the model was not trained on.
        true: Their ground truth.
        places: The place of each image; by default they share one.
        disagreements: Each image's `CountMap.disagreement`, for a multi-scale counter.

    Returns:
        The calibrated range.
    """
    shape = CountRange() if disagreements is None else _WITH_DISAGREEMENT
    margins = shape.margin(predicted) + (0 if disagreements is None else np.asarray(disagreements))
    errors = np.abs(np.subtract(predicted, true)) / margins
    places = np.zeros(len(errors)) if places is None else np.asarray(places)
    factor = 0.0
    for place in np.unique(places):
        ordered = np.sort(errors[places == place])
        rank = min(math.ceil(round(COVERAGE * (len(ordered) + 1), 6)), len(ordered))
        factor = max(factor, float(ordered[rank - 1]))
    # Rounded up, so that the image which set the factor lies inside.
    factor = math.floor(factor * 1e4 + 1) / 1e4
    return CountRange(*(round(factor * term, 6) for term in astuple(shape)))
